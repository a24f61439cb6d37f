// Sends each message through the AG-UI client and through the Vercel AI SDK's, and prints what their users would see.

import { HttpAgent } from "@ag-ui/client";
import { DefaultChatTransport, readUIMessageStream } from "ai";

const [url, ...texts] = process.argv.slice(2);
const seen = { agUi: [], vercel: [] };

const agent = new HttpAgent({ url: `${url}/ag-ui`, headers: { "x-customer": "ann" } });
for (const text of texts) {
  const [more, retracted] = [[], []];
  let answer;
  agent.addMessage({ id: text, role: "user", content: text });
  const { newMessages } = await agent.runAgent(
    {},
    {
      onCustomEvent({ event: { name, value } }) {
        if (name === "retracted") retracted.push(value.messageId);
        else more.push(`${name} ${value.question}`);
      },
      onStateSnapshotEvent: ({ event }) => void (answer = event.snapshot.answer),
      onRunErrorEvent: ({ event }) => void more.push(`error ${event.message}`),
    },
  );
  const shown = ({ role, content, toolCalls }) =>
    toolCalls?.map((call) => `${call.function.name} ${call.function.arguments}`) ?? [role === "tool" ? `result ${content}` : content];
  const kept = newMessages.filter(({ id }) => !retracted.includes(id));
  seen.agUi.push([...kept.flatMap(shown), ...(answer ? [`answer ${JSON.stringify(answer)}`] : []), ...more]);
}

const [transport, messages] = [new DefaultChatTransport({ api: `${url}/vercel`, headers: { "x-customer": "bob" } }), []];
for (const text of texts) {
  const errors = [];
  let reply;
  messages.push({ id: text, role: "user", parts: [{ type: "text", text }] });
  const stream = await transport.sendMessages({ chatId: "chat", trigger: "submit-message", messages });
  for await (reply of readUIMessageStream({ stream, onError: (error) => errors.push(`error ${error.message}`) }));
  messages.push(reply);
  const shown = ({ type, text, input, output, data }) => {
    if (type.startsWith("tool-")) return [`${type.slice(5)} ${JSON.stringify(input)}`, ...(output ? [`result ${output}`] : [])];
    if (type.startsWith("data-")) return [`${type.slice(5)} ${data.question ?? JSON.stringify(data)}`];
    return type === "text" ? [text] : [];
  };
  seen.vercel.push([...reply.parts.flatMap(shown), ...errors]);
}

console.log(JSON.stringify(seen));
