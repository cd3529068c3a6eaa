// Drives the `openai` package for Node. It prints each finding as a line, and waits for a line in between.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [folder, baseURL, apiKey, calling, cutOff, referring] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { OpenAI } = require("openai");
const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 });
const lines = createInterface({ input: process.stdin });
const report = (finding) => console.log(JSON.stringify(finding));

const weather = {
  name: "weather",
  parameters: { type: "object", properties: { city: { type: "string" } } },
  parse: JSON.parse,
  function: ({ city }) => `Rain in ${city}`,
};

const ai = require("ai");
const settings = {
  model: require("@ai-sdk/openai").createOpenAI({ baseURL, apiKey })("assistant"),
  tools: { weather: ai.tool({ inputSchema: ai.jsonSchema(weather.parameters), execute: weather.function }) },
  stopWhen: ai.stepCountIs(2),
};
const question = { role: "user", content: referring };
const answered = await ai.streamText({ ...settings, messages: [question] }).responseMessages;
report((await ai.generateText({ ...settings, messages: [question, ...answered, { role: "user", content: "Thanks" }] })).text);

const runner = client.chat.completions.runTools({
  model: "assistant",
  stream: true,
  messages: [{ role: "user", content: calling }],
  tools: [{ type: "function", function: weather }],
});
report(await runner.finalContent());

const whole = await client.responses.stream({ model: "assistant", input: "Hello" }).finalResponse();
const replayed = client.responses.stream({ response_id: whole.id, starting_after: 3 });
let text = "";
for await (const event of replayed) text += event.delta ?? "";
report([whole.output_text, text]);

const stream = await client.responses.create({ model: "assistant", input: cutOff, background: true, stream: true });
const events = [];
for await (const event of stream) {
  events.push(event);
  if (event.delta) break;
}
const restarted = new Promise((resolve) => lines.once("line", resolve));
report(events.at(-1).delta);
await restarted;
lines.close();

const after = { starting_after: events.at(-1).sequence_number };
const { id } = events[0].response;
for (const rest of [
  await client.responses.retrieve(id, { stream: true, ...after }),
  client.responses.stream({ response_id: id, ...after }),
]) {
  const seen = [];
  for await (const event of rest) seen.push(event);
  report([seen.map((event) => event.delta ?? "").join(""), seen.at(-1).response.error.code]);
}
