from tests.operator.nginx import free_port, nginx
from tests.support.model_server import Gate
from tests.support.person import Person


async def test_a_first_token_comes_through_a_default_nginx_before_the_reply_ends(
    server, member, model, tmp_path
):
    port, begin, end = free_port(), Gate(), Gate()
    proxied = Person(f"http://127.0.0.1:{port}", member.name, member.token)

    with nginx(tmp_path, f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {server.url}; }} }}"):
        conversation = await proxied.start(model.script([begin, "First ", end, "and last."]).key)
        async with proxied.events(conversation) as stream:
            # The token must travel alone: with the opening events it might fill a buffer, and pass by luck.
            await stream.until_event("state")
            begin.release()
            await stream.until_shown("First")
            end.release()
            await stream.until_shown("First and last.")
