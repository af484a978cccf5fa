// Connects Slack's own client to the API at the given address, and prints each event that it acknowledges.
import { SocketModeClient } from "@slack/socket-mode";

const [slackApiUrl, appToken] = process.argv.slice(2);
const client = new SocketModeClient({ appToken, logLevel: "error", clientOptions: { slackApiUrl } });
client.on("message", async ({ event, ack }) => {
  await ack();
  console.log(`message ${event.text}`);
});
client.on("interactive", async ({ body, ack }) => {
  await ack();
  console.log(`press ${body.actions[0].value}`);
});
await client.start();
console.log("connected");
