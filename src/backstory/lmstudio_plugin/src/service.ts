// Talking to Backstory, and starting it. This uses node:http because fetch gives up on a model that takes five
// minutes to read its prompt.

import { execFile } from "node:child_process";
import { request, type IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";
import { promisify } from "node:util";
import installation from "./installation.json"; // Filled in by `backstory setup`.

type Call = { body?: unknown; headers?: Record<string, string>; signal?: AbortSignal };

let service = { url: installation.url, token: "" };
let starting: Promise<void> | undefined;

function transmit(path: string, { body, headers, signal }: Call) {
  const sent: Record<string, string> = { "content-type": "application/json" };
  for (const [name, value] of Object.entries({ profile: installation.profile, ...headers })) {
    // The round trip through bytes mends a title that was cut in the middle of an emoji.
    sent[`x-backstory-${name}`] = encodeURIComponent(Buffer.from(value).toString());
  }
  sent["x-backstory-token"] = Buffer.from(service.token).toString("latin1"); // Node sends a header a byte a character.
  const options = { method: body ? "POST" : "GET", headers: sent, signal, agent: false };
  return new Promise<IncomingMessage>((resolve, reject) => {
    request(service.url + path, options, resolve).on("error", reject).end(Buffer.from(JSON.stringify(body) ?? ""));
  });
}

/** Another program may have the port, and must not be sent a chat. */
function running() {
  return transmit("/health", { signal: AbortSignal.timeout(2000) })
    .then(json)
    .then((health: any) => health.service === "backstory")
    .catch(() => false);
}

/** Also brings the address and the token up to date, so that neither has to be kept in the plugin. */
async function start() {
  const [program, ...words] = [...installation.command, "start", "--json"];
  try {
    const options = { env: { ...process.env, BACKSTORY_HOME: installation.home }, windowsHide: true };
    service = JSON.parse((await promisify(execFile)(program, words, options)).stdout);
  } catch (error: any) {
    const cause = error.stderr?.trim() || `${error.message}. Run \`backstory setup\` again.`;
    throw new Error(`Backstory could not be started. ${cause}`);
  } finally {
    starting = undefined;
  }
}

export async function send(path: string, call: Call) {
  let response = (await running()) ? await transmit(path, call) : undefined;
  if (!response || response.headers["www-authenticate"]?.includes("Backstory")) {
    response?.resume();
    await (starting ??= start());
    response = await transmit(path, call);
  }
  if (response.statusCode === 200) return response;
  const body = await text(response);
  throw failure(body.startsWith("{") ? (JSON.parse(body).error ?? body) : body || response.statusMessage);
}

export async function ask<Answer>(path: string, call: Call = {}) {
  return (await json(await send(path, call))) as Answer;
}

export async function* events(response: IncomingMessage) {
  for await (const line of createInterface({ input: response, crlfDelay: Infinity })) {
    const [, field, data] = /^(data|error): ?(.+)/s.exec(line) ?? [];
    if (!data || data === "[DONE]") continue;
    const event = JSON.parse(data);
    if (field === "error" || event.error) throw failure(event.error ?? event);
    yield event;
  }
}

function failure(error: any) {
  return new Error(typeof error === "string" ? error : (error.message ?? JSON.stringify(error)));
}
