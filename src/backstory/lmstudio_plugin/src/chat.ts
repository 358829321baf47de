// An LM Studio chat in the terms of the OpenAI API.

import { readdir, readFile } from "node:fs/promises";
import { basename, extname, join } from "node:path";
import type { BaseController, Chat, FileHandle, LMStudioClient } from "@lmstudio/sdk";

const MARKED_REASONING = /^.*__LM_STUDIO_INTERNAL_LSEP_SYNTHETIC_REASONING_END_\w+?__/s;
const TAGGED_REASONING = /(?<=^|\n) *<think>.*?(<\/think>\s*|$)/gs;

/** No hook is told which chat it serves, but the working directory is named like the chat's file. */
export async function identity(ctl: BaseController) {
  const headers: Record<string, string> = {};
  try {
    headers.chat = basename(ctl.getWorkingDirectory());
    const folder = join(ctl.getWorkingDirectory(), "..", "..", "conversations");
    const files = await readdir(folder, { recursive: true });
    const file = files.find(path => basename(path) === `${headers.chat}.conversation.json`);
    if (file) headers["chat-name"] = String(JSON.parse(await readFile(join(folder, file), "utf8")).name ?? "");
  } catch {
    // There is no directory, or the app is in the middle of writing the file. A later turn will bring the name.
  }
  return headers;
}

export async function messages(history: Chat, client: LMStudioClient) {
  const converted: object[] = [];
  let unanswered: string[] = [];
  for (const message of history) {
    const role = message.getRole();
    const text = message.getText();
    if (role === "tool") {
      for (const { content, toolCallId } of message.getToolCallResults()) {
        const next = unanswered.shift();
        converted.push({ role, content, tool_call_id: toolCallId ?? next });
      }
    } else if (role === "assistant") {
      const calls = message.getToolCallRequests().map((call, position) => ({
        id: call.id ?? `call_${converted.length}_${position}`,
        type: "function",
        function: { name: call.name, arguments: JSON.stringify(call.arguments ?? {}) },
      }));
      unanswered = calls.map(call => call.id);
      const content = text.replace(MARKED_REASONING, "").replace(TAGGED_REASONING, "");
      converted.push({ role, content, tool_calls: calls.length ? calls : undefined });
    } else {
      const files = await Promise.all(message.getFiles(client).map(attachment));
      converted.push({ role, content: files.length ? [{ type: "text", text }, ...files] : text });
    }
  }
  return converted;
}

/** A document is only named: LM Studio's own preprocessor is what puts its text into the message. */
async function attachment(file: FileHandle) {
  const data = file.isImage() && (await base64(file).catch(console.error));
  if (!data) return { type: "text", text: `[${file.name}]` };
  const format = extname(file.name).slice(1).toLowerCase().replace("jpg", "jpeg") || "png";
  return { type: "image_url", image_url: { url: `data:image/${format};base64,${data}` } };
}

async function base64(file: FileHandle) {
  const [, inline] = file.identifier.split(/^base64:/);
  return inline ?? readFile(await file.getFilePath(), "base64");
}
