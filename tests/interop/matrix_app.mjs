// One person's app, on the library and the cryptography of Element. It exchanges keys with cross-signed devices only.
// Each line of input is [action, ...arguments], and is answered by a line with {result} or {error}.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import attachments from "matrix-encrypt-attachment";
import { MatrixEvent, createClient } from "matrix-js-sdk";
import { OnlySignedDevicesIsolationMode } from "matrix-js-sdk/lib/crypto-api/index.js";

for (const level of ["log", "trace", "debug", "info", "warn", "error"]) console[level] = () => {};

const [baseUrl, userId, accessToken, password] = process.argv.slice(2);
// While this is a list, messages to devices end there, and the library is told that they went.
let held = null;
const fetchFn = async (url, request) => {
    if (!held || !String(url).includes("/sendToDevice/")) return fetch(url, request);
    held.push(() => fetch(url, { ...request, signal: undefined }));
    return Response.json({});
};
const deviceId = (await createClient({ baseUrl, accessToken }).whoami()).device_id;
const client = createClient({ baseUrl, userId, accessToken, deviceId, fetchFn });
await client.initRustCrypto({ useIndexedDB: false });
const crypto = client.getCrypto();
crypto.setDeviceIsolationMode(new OnlySignedDevicesIsolationMode());
const auth = { type: "m.login.password", identifier: { type: "m.id.user", user: userId }, password };
await crypto.bootstrapCrossSigning({ setupNewCrossSigning: true, authUploadDeviceSigningKeys: (send) => send(auth) });
// Only now, or an answer with the account's earlier identity could overtake the new one.
await client.startClient();
// It sends nothing until it has seen its own signature come back.
while (!(await crypto.getDeviceVerificationStatus(userId, deviceId))?.crossSigningVerified) {
    await crypto.userHasCrossSigningKeys();
    await sleep(50);
}

// The tests change rooms behind the library's back.
async function catchUp(room) {
    for (;;) {
        const known = client.getRoom(room);
        const members = (await client.members(room)).chunk;
        const agrees = members.every((it) => known?.getMember(it.state_key)?.membership === it.content.membership);
        if (agrees && (await crypto.isEncryptionEnabledInRoom(room))) return;
        await sleep(50);
    }
}

const bytes = (hex) => Uint8Array.from(Buffer.from(hex, "hex")).buffer;
const hex = (buffer) => Buffer.from(buffer).toString("hex");
const actions = {
    async send(room, type, content) {
        await catchUp(room);
        return (await client.sendEvent(room, type, content)).event_id;
    },
    async decrypt(raw) {
        const event = new MatrixEvent(raw);
        await client.decryptEventIfNeeded(event);
        return event.isDecryptionFailure() ? null : event.getOriginalContent();
    },
    async signedDevices(person) {
        const signed = [];
        for (const device of (await crypto.getUserDeviceInfo([person])).get(person)?.keys() ?? []) {
            if ((await crypto.getDeviceVerificationStatus(person, device))?.signedByOwner) signed.push(device);
        }
        return signed;
    },
    sessions: async () => (await crypto.exportRoomKeys()).map((key) => key.session_id),
    newKey: (room) => crypto.forceDiscardSession(room),
    holdKeys() {
        held = [];
    },
    async releaseKeys(arrive) {
        const all = held;
        held = null;
        for (const send of arrive ? all : []) await send();
        return all.length;
    },
    async encryptFile(content) {
        const { data, info } = await attachments.encryptAttachment(bytes(content));
        return [hex(data), info];
    },
    decryptFile: async (content, info) => hex(await attachments.decryptAttachment(bytes(content), info)),
};

for await (const line of createInterface({ input: process.stdin })) {
    const [action, ...given] = JSON.parse(line);
    const answer = await Promise.try(actions[action], ...given).then(
        (result) => ({ result: result ?? null }),
        (error) => ({ error: String(error?.stack ?? error) }),
    );
    process.stdout.write(`${JSON.stringify(answer)}\n`);
}
process.exit();
