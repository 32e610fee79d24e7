// A device made of OpenClaw's client library, with one key and a connection for each role. It takes orders and
// reports what it hears, as lines of JSON.
import { createHash, createPublicKey, generateKeyPairSync, sign } from "node:crypto";
import { createInterface } from "node:readline";

const { GatewayClient } = await import(process.argv[2]);

const keys = generateKeyPairSync("ed25519");
const rawKey = (pem) => createPublicKey(pem).export({ format: "jwk" }).x;
const publicKeyPem = keys.publicKey.export({ type: "spki", format: "pem" });
const deviceIdentity = {
    deviceId: createHash("sha256").update(Buffer.from(rawKey(publicKeyPem), "base64url")).digest("hex"),
    publicKeyPem,
    privateKeyPem: keys.privateKey.export({ type: "pkcs8", format: "pem" }),
};
const tokens = new Map();
const hostDeps = {
    signDevicePayload: (pem, payload) => sign(null, Buffer.from(payload), pem).toString("base64url"),
    publicKeyRawBase64UrlFromPem: rawKey,
    loadDeviceAuthToken: ({ role }) => tokens.get(role) ?? null,
    storeDeviceAuthToken: ({ role, token, scopes }) => tokens.set(role, { token, scopes }),
    clearDeviceAuthToken: ({ role }) => tokens.delete(role),
};
const clients = new Map();

for await (const line of createInterface({ input: process.stdin })) {
    const { role, start, method, params } = JSON.parse(line);
    const tell = (kind, body) => console.log(JSON.stringify({ role, kind, body }));
    if (start) {
        const client = new GatewayClient({
            ...start,
            role,
            deviceIdentity,
            hostDeps,
            onHelloOk: (hello) => {
                for (const { role, deviceToken, scopes } of hello.auth.deviceTokens ?? []) {
                    tokens.set(role, { token: deviceToken, scopes });
                }
                tell("hello", hello.auth);
            },
            onConnectError: (error) => tell("refused", { message: error.message, ...error.details }),
            onReconnectPaused: (why) => tell("paused", why),
            onEvent: ({ event, payload }) => tell(event, payload),
        });
        clients.set(role, client);
        client.start();
    } else if (method) {
        clients.get(role).request(method, params).then(
            (result) => tell(method, { result }),
            (error) => tell(method, { error: error.message }),
        );
    } else {
        await clients.get(role).stopAndWait();
        tell("stopped", {});
    }
}
