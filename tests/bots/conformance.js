// The behaviour of conformance.py on the official Node client.
const lark = require("@larksuiteoapi/node-sdk");

const { LARK_APP_ID: appId, LARK_APP_SECRET: appSecret, LARK_DOMAIN: domain } = process.env;
const eventDispatcher = new lark.EventDispatcher({}).register({
  "im.message.receive_v1": async ({ message }) => {
    if (JSON.parse(message.content).text === "fail") throw new Error("asked to");
  },
  "card.action.trigger": async ({ action }) => ({
    toast: { type: "info", content: action.value.say },
  }),
});
new lark.WSClient({ appId, appSecret, domain }).start({ eventDispatcher });
