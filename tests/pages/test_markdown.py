"""Markdown as models write it. One page draws all the cases."""

import random
import re
from collections import Counter

from playwright.async_api import expect

from tests.pages.driving import answered, entry, import_messages, replies
from tests.support.model_server import Gate, Raw, chunk, url_citation

# A drawing as brief markup: a formula is <m>, around the characters that were typeset.
OUTLINE = """(root) => {
  const outline = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    const inner = [...node.childNodes].map(outline).join("");
    if (node.matches(".maths:not(.written)")) return `<m>${inner.replace(/[\\s\\u2061]/g, "")}</m>`;
    if (node.matches("mphantom")) return "";
    const [bar, code] = node.children;
    if (node.matches(".code")) return `<pre ${bar.textContent}>${code.textContent}</pre>`;
    if (node.matches(".reply-note")) return `<note>${inner}</note>`;
    if (node.matches("tr")) return `[${[...node.children].map(outline).join("¦")}]`;
    if (node.matches("li")) return `<li${node.value ? ` ${node.value}` : ""}>${inner}`;
    if (node.matches(":disabled[type=checkbox]")) return node.checked ? "☑" : "☐";
    if (node.matches("br")) return "⏎";
    const tag = node.localName;
    return /^(em|strong|code|a|sup|h\\d|blockquote|hr)$/.test(tag) ? `<${tag}>${inner}</${tag}>` : inner;
  };
  return outline(root);
}"""
TABLE = "| a | b |\n|---|---|\n"
UNCHANGED = [
    *("$5 and $10", "from $5-$10 or US$7/CA$9", "5$ or 10$", "5 $ + 10 $", "$HOME/$USER and $PATH:$PWD"),
    *("${a}/${b}", "It is $5 (or 4$) and $$$", "价格是$5，折扣后是4$", "$\\frac{1}{$", "\\(\\nosuch{x}\\)"),
    *("2*3*4", "a*b*c", "2**3**4", "x**2 + y**2", "x**n + y**n", "(a+b)*(c+d)*(e+f)", "1.5*-2*.5"),
    *("长*宽*高", "3米*4米*5米", "src/**/lib/**/*.py,*.js", "COUNT(*), SUM(*)", "* * * * *"),
    *("__init__.py", "C:\\src\\_build\\.cache", "\\\\server\\share", "86400.", "7)", "-", "#", ">= 5"),
    *(">>> 1 + 1", "one<br>two", "x^[2] and [^a-z] and [1]", "&notit; &nosuch; AT&T"),
    *("|x|*|y|*|z|", "{a}*{b}*{c}", "__slots__ and __getitem__", "\\d+\\.\\d+\\-\\w"),
    *("char *p, *q; int* a", "void f(char *s, size_t* n)", "int *p = 0; Node* q", "char **v, int** w;"),
    *("f(*a) + g(b*)", "/* a */ x /* b */", "Use \\. or \\? or \\( here", "¯\\_(ツ)_/¯", "a \\\\ b"),
    *("C:\\Users\\_x\\*.txt", "C:\\Program Files\\_x_\\*.*", "..\\_a\\_b", "src\\lib\\_x", "^\\$\\d+\\.$"),
    *("__radd__ and __set_name__", "__FILE__", "self._a + other.b_", "[ ] and [x] in no list"),
]
DRAWN = {
    "$2*3*4$": "<m>2∗3∗4</m>",
    "\\(x^2\\) and $ y_1 $ and the $n$th": "<m>x2</m> and <m>y1</m> and the <m>n</m>th",
    "It costs $5, so $x=5$.": "It costs $5, so <m>x=5</m>.",
    "$50% + 2$": "<m>50%+2</m>",
    "$$a_1$$ and then **more**\n\nText": "<m>a1</m> and then <strong>more</strong>Text",
    "So \\[ a_1 \\] in \\[1\\]": "So <m>a1</m> in [1]",
    "\\[\na\n=\nb\n\\]": "<m>a=b</m>",
    "Thus:\n$$\na\n+ b\n\n- c\n$$ holds.": "Thus:<m>a+b−c</m> holds.",
    "Thus: $$\na\n+ b\n$$\n\nOr\n\n$$\nc\n$$": "Thus: <m>a+b</m>Or<m>c</m>",
    "1. Sum\n   $$\na\n   $$\n2. Done": "<li 1>Sum<m>a</m><li 2>Done",
    "> $$\n> a\n> $$": "<blockquote><m>a</m></blockquote>",
    "\\begin{align*}\na &= 1 \\\\\nb &= 2\n\\end{align*}": "<m>a=1b=2</m>",
    "$$\na\n=\n\n**Never** closed": "$$\na\n=<strong>Never</strong> closed",
    "$\\href{https://example.org}{x}$": "$\\href{https://example.org}{x}$",
    "`$x$` and \\$x\\$": "<code>$x$</code> and $x$",
    "a\n=\nb": "a⏎=⏎b",
    "**提示：**先烧水，这是*重点*内容": "<strong>提示：</strong>先烧水，这是<em>重点</em>内容",
    "**2*3*4** *so*": "<strong>2*3*4</strong> <em>so</em>",
    "**A**pple __So__ __so on__": "<strong>A</strong>pple <strong>So</strong> <strong>so on</strong>",
    "Say *well, maybe* now, _so_ (*a*)": "Say <em>well, maybe</em> now, <em>so</em> (<em>a</em>)",
    "Use *args for *big ones* or **str, int** too": (
        "Use *args for <em>big ones</em> or <strong>str, int</strong> too"
    ),
    "***1) Both*** **C:\\a\\** *a\\*b*": (
        "<em><strong>1) Both</strong></em> <strong>C:\\a\\</strong> <em>a*b</em>"
    ),
    "1\\. a\\_b \\*c\\* \\#1 \\<d\\>\\\n\\- \\_\\_e\\_\\_": "1. a_b *c* #1 <d>⏎- __e__",
    "¯\\\\\\_(ツ)\\_/¯ ¯\\\\_(ツ)_/¯": "¯\\_(ツ)_/¯ ¯\\_(ツ)_/¯",
    "A lone \\* is a star": "A lone * is a star",
    "ls \\\n-l": "ls \\⏎-l",
    "- [ ] a\n- [x] **b**\n- [y] c\n- \\[ ] d": "<li>☐a<li>☑<strong>b</strong><li>[y] c<li>[ ] d",
    "**Total**5 and **x**2": "<strong>Total</strong>5 and <strong>x</strong>2",
    "1969. Moon\n1989. Wall\n7. Seven": "<li 1969>Moon<li 1989>Wall<li 7>Seven",
    TABLE + "| `ls | wc -l` | counts |": "[a¦b][<code>ls | wc -l</code>¦counts]",
    TABLE + "| swim<br>read<br/>`<br>` | $|x|$ |": "[a¦b][swim⏎read⏎<code><br></code>¦<m>|x|</m>]",
    TABLE + "| $5 | $10 |\n| one | two | three |\n| only |": "[a¦b][$5¦$10][one¦two | three][only¦]",
    "| `a|b` | c |\n|-|-|\n| | 2 |": "[<code>a|b</code>¦c][¦2]",
    "```markdown\n# A\n```sh\nls\n```\nB\n```\nC": "<pre markdown># A\n```sh\nls\n```\nB\n</pre>C",
    "```md\nR:\n```\nls\n```\n```\n\nC\n\n```\nd\n```": "<pre md>R:\n```\nls\n```\n</pre>C<pre >d\n</pre>",
    "```md\n```sh\nls\n```\nC": "<pre md>```sh\nls\n</pre>C",
    "1. Run\n   ```sh a.sh\nls\n   ```\n2. See": "<li 1>Run<pre sh a.sh>ls\n</pre><li 2>See",
    "A[^b].\n\n[^b]: Used\n[^1]: Spare": "A<sup>b</sup>.<note>bUsed</note><note>1Spare</note>",
    "[A][1]\n\n[1]: https://a.org\n[2]: https://b.org": "<a>A</a>[2]: <a>https://b.org</a>",
    "A[1][2]\n\n[1]: https://a.org\n[2]: https://b.org": (
        "A<a>[1]</a><a>[2]</a>[1]: <a>https://a.org</a>[2]: <a>https://b.org</a>"
    ),
    "$\\phantom{-}1$": "<m>1</m>",
    "[](https://a.org) https://a.org/%41": "<a>https://a.org</a> <a>https://a.org/%41</a>",
    "&rarr; &semi; &#65;": "→ ; A",
}
DEEP = ["> " * 120 + "deep", "- " * 120 + "deep", "*a " * 3000 + "deep" + " a*" * 3000]


async def drawn(visit, user, texts, **options):
    conversation = await import_messages(
        user, 2 * len(texts), text=lambda seq: "Next" if seq % 2 else texts[seq // 2 - 1]
    )
    page = await visit(user, f"/c/{conversation}", **options)
    await expect(page.locator(".markdown")).to_have_count(len(texts))
    return page


async def test_replies_are_drawn_as_they_were_meant(visit, user):
    expected = {text: text for text in UNCHANGED} | DRAWN
    page = await drawn(visit, user, list(expected))
    await expect(page.locator("math").first).to_be_attached()
    outlines = await page.locator(".markdown").evaluate_all(f"all => all.map({OUTLINE})")
    assert dict(zip(expected, outlines, strict=True)) == expected
    page = await drawn(visit, user, DEEP)
    await expect(page.locator(".markdown")).to_contain_text(["deep"] * len(DEEP))


async def test_on_a_phone_nothing_is_cut_off_and_each_block_has_its_direction(visit, user):
    wide = "|" + " heading |" * 12 + "\n" + "|---" * 12 + "|\n| Some words that run on for a while |"
    hebrew = (
        "- Python היא שפה טובה\n- שתיים\n\n| שם | גיל |\n|-|-|\n| דן | 5 |\n\nPlain English, with שלום in it."
    )
    formula = "$$" + "+".join(["x^2"] * 60) + "$$"
    note = "Far[^1]\n\n" + "Text.\n\n" * 60 + "[^1]: The note"
    texts = ["123456789. Long", wide, hebrew, formula, note]
    page = await drawn(visit, user, texts, viewport={"width": 390, "height": 700})
    await expect(page.locator("math")).to_be_attached()

    assert (await page.get_by_role("cell", name="Some words").bounding_box())["width"] >= 140
    room = "list => parseFloat(getComputedStyle(list).paddingLeft)"
    assert await page.locator(".markdown ol").evaluate(room) > len("123456789") * 8
    directions = "all => all.map(each => getComputedStyle(each).direction)"
    assert await replies(page).nth(2).locator("ul, table, .markdown > p").evaluate_all(directions) == [
        *("rtl", "rtl", "ltr")
    ]
    overflowing = "all => all.map(each => each.scrollWidth > each.clientWidth)"
    boxes = page.locator(".scroller, .table-scroll, .maths")
    assert await boxes.evaluate_all(overflowing) == [False, True, False, True]

    await page.locator("sup button").click()
    await expect(page.get_by_text("The note")).to_be_in_viewport()


async def test_only_a_page_with_maths_or_code_loads_their_renderers(visit, user):
    loaded = "performance.getEntriesByType('resource').map(each => each.name).join(' ')"
    page = await drawn(visit, user, ["**Plain**, for $5 and $10"])
    assert not re.search("typeset|common|Temml", await page.evaluate(loaded))
    page = await drawn(visit, user, ["$x$"])
    await expect(page.locator("math")).to_be_visible()
    assert "typeset" in await page.evaluate(loaded)


# Each @ becomes a number of its own.
INLINES = [
    *("w@", "w@", "**b@**", "*i@*", "~~s@~~", "`c@ | @`", "$@*@*@$", "\\(x^{@}\\)", "$$@ % @$$", "$@ and $@"),
    *("@*@*@", "[t@](https://example.org/@)", "https://example.org/@", "![p@](https://example.org/@)"),
    *("**提示@：**水", "שלום@", "[^n]", "[r]", "<b@>", "| @", "@.", "$", "$$", "`", "*", "[", "\\", "_@_"),
]
BLOCKS = [
    *("~", "~\n~", "# ~", "~\n=\n~", "~\n---", "- ~\n  - ~", "@. ~\n@. ~", "@.", "> ~\n> - ~", "    ~"),
    *("| ~ | ~ |\n|---|---|\n| ~ | ~ | ~ |\n| ~ |", "```l@ t@\n~\n```", "```md\n~\n```l@\n~\n```\n~\n```"),
    *("\\[\n@\n=\n@\n\\]", "$$\n@\n\n+ @\n$$ ~", "$$", "```", "[^n]: ~", "[r]: https://example.org/@"),
]
WHAT_IS_SHOWN = """(root) => [
  root.innerText,
  ...[...root.querySelectorAll("math")].map((each) => each.textContent),
  ...[...root.querySelectorAll("a")].map((each) => each.href),
  ...[...root.querySelectorAll("li[value]")].map((each) => each.value),
].join(" ").normalize("NFKC")"""


def generated_reply(chance, blocks):
    text = "".join(chance.choice(BLOCKS) + chance.choice(["\n\n", "\n\n", "\n"]) for _ in range(blocks))
    text = re.sub("(?<!~)~(?!~)", lambda _: " ".join(chance.choices(INLINES, k=chance.randint(1, 4))), text)
    numbers = iter(range(1000, 10_000))
    return re.sub("@", lambda _: str(next(numbers)), text)


def missing(text, shown):
    """The label of a link's definition is markup; all other letters and digits are to be seen."""
    letters = Counter(filter(str.isalnum, text.replace("[r]", ""))) - Counter(shown)
    return [*letters, *(number for number in re.findall(r"\d{4}", text) if number not in shown)]


async def test_no_letter_or_digit_of_a_generated_reply_is_lost(visit, user):
    chance = random.Random(14)
    whole = [generated_reply(chance, 8) for _ in range(50)]
    texts = [*whole, *(text[: chance.randrange(10, len(text))] for text in whole)]
    page = await drawn(visit, user, texts)
    await expect(page.locator("math").first).to_be_attached()
    shown = await page.locator(".markdown").evaluate_all(f"all => all.map({WHAT_IS_SHOWN})")
    lost = {text: missing(text, each) for text, each in zip(texts, shown, strict=True)}
    assert not {text: each for text, each in lost.items() if each}


async def test_a_generated_reply_loses_nothing_while_it_streams_and_ends_as_a_reload_draws_it(
    visit, user, model
):
    chance = random.Random(15)
    text = "$x$\n\n" + generated_reply(chance, 40)
    # Each piece ends in a number, by which the page shows that it has drawn it.
    ends = sorted(chance.sample([found.end() for found in re.finditer(r"\d{4}", text)], 50))
    gates = [Gate() for _ in range(len(ends) + 1)]
    pieces = [text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]
    script = model.script([step for pair in zip(gates, pieces, strict=True) for step in pair])
    page = await visit(
        user, f"/c/{await user.start(script.key)}", bypass_csp=True
    )  # For `wait_for_function`.
    reply = page.locator(".markdown")
    for gate, end in zip(gates, ends, strict=False):
        gate.release()
        root = await reply.element_handle()
        await page.wait_for_function(
            f"([root, last]) => ({WHAT_IS_SHOWN})(root).includes(last)", arg=[root, text[end - 4 : end]]
        )
        assert not missing(text[:end], await reply.evaluate(WHAT_IS_SHOWN)), text[:end]
    gates[-1].release()
    await expect(reply).to_have_class("markdown")
    await expect(page.locator("math").first).to_be_attached()
    live = await reply.inner_html()

    await page.reload()
    await expect(page.locator("math").first).to_be_attached()
    without_colours = re.compile(r'<span class="hljs[^>]*>|</span>')
    assert without_colours.sub("", await reply.inner_html()) == without_colours.sub("", live)


async def test_only_a_number_that_has_a_source_is_linked_and_a_summary_is_a_card(visit, user):
    conversation = await import_messages(user, 3, text=lambda _: "Hot[1][2], wet [1, 9], [3] and `[1]`.")
    snapshot = await user.snapshot(conversation)
    sources = [{"number": 1, "url": "https://example.org/1"}, {"number": 3, "url": "javascript:alert(1)"}]
    snapshot["rows"][1]["data"]["citations"] = sources
    snapshot["rows"][2].update(kind="summary", text="It was **hot**.", data={"from_seq": 3})
    page = await visit(user)
    await page.route(
        re.compile(f"/api/conversations/{conversation}"), lambda route: route.fulfill(json=snapshot)
    )
    await entry(page, "Long").get_by_role("link").click()

    reply = replies(page).locator(".markdown")
    assert await reply.evaluate(OUTLINE) == "Hot<a>[1]</a>[2], wet [<a>1</a>, 9], [3] and <code>[1]</code>."
    await expect(reply.get_by_role("link").first).to_have_attribute("href", "https://example.org/1")
    await page.get_by_text("Summary of earlier messages").click()
    await expect(page.locator("details strong")).to_be_visible()


async def test_an_annotated_page_is_listed_and_no_number_in_the_text_links_to_it(visit, user, model):
    notes = [url_citation(f"https://example.org/{name}", name) for name in ("Leek", "Pea")]
    script = model.script(["Take a[0], a[1] and [1, 2].", Raw(chunk({"annotations": notes}))])
    page = await visit(user, f"/c/{await answered(user, script.key)}")
    await expect(replies(page).locator(".web-source")).to_have_count(2)
    assert await replies(page).get_by_role("link").all_inner_texts() == ["Leek", "Pea"]
