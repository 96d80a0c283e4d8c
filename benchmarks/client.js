// The official Node client, doing what client.py does.
const lark = require("@larksuiteoapi/node-sdk");

const { APP_ID: appId, DOMAIN: domain, STEP } = process.env;
let handled = 0;
const eventDispatcher = new lark.EventDispatcher({}).register({
  "im.message.receive_v1": async ({ message }) => {
    if (JSON.parse(message.content).text.startsWith("#") && ++handled % Number(STEP) === 0) {
      console.log("handled", handled);
    }
  },
});
new lark.WSClient({ appId, appSecret: "secret", domain }).start({ eventDispatcher });
