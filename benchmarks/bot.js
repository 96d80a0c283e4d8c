// The official Node SDK, doing what bot.py does. Only streams need its heavier Channel.
const { setTimeout: sleep } = require("node:timers/promises");
const lark = require("@larksuiteoapi/node-sdk");

const { APP_ID: appId, DOMAIN: domain, JOB } = process.env;
const options = { appId, appSecret: "secret", domain };

function replies() {
  const client = new lark.Client(options);
  const eventDispatcher = new lark.EventDispatcher({}).register({
    "im.message.receive_v1": async ({ message }) => {
      if (JSON.parse(message.content).text.startsWith("#reply")) {
        const content = JSON.stringify({ text: "Thank you, I have noted that." });
        await client.im.message.reply({
          path: { message_id: message.message_id },
          data: { msg_type: "text", content },
        });
      }
    },
  });
  new lark.WSClient(options).start({ eventDispatcher });
}

function streams() {
  const channel = lark.createLarkChannel(options);
  let handled = 0;
  channel.on("message", async (message) => {
    const [, count, size, pause] = message.content.split(" ").map(Number);
    async function markdown(stream) {
      for (let n = 0; n < count; n++) {
        await stream.append(`piece ${n} `.padEnd(size - 2, "o") + (n % 4 === 3 ? ".\n" : ", "));
        await sleep(pause * 1000);
      }
    }
    await channel.stream(message.chatId, { markdown }, { replyTo: message.messageId });
    console.log("handled", ++handled);
  });
  channel.connect();
}

({ replies, streams })[JOB]();
