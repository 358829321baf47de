// Forwards LM Studio's chats and tool calls to Backstory, where all decisions about memory are made.

import { setTimeout } from "node:timers/promises";
import { rawFunctionTool } from "@lmstudio/sdk";
import type { Chat, GeneratorController, PluginContext, ToolsProviderController } from "@lmstudio/sdk";
import { identity, messages } from "./chat";
import { Reply } from "./reply";
import { ask, events, send } from "./service";
import { choices, sampling, schematics } from "./settings";

export async function main(context: PluginContext) {
  // The list is only for copying from, so the plugin does not wait long for it.
  const saved = await Promise.race([ask<string[]>("/seeds").catch(() => []), setTimeout(5000, [])]);
  context.withConfigSchematics(schematics(saved)).withGenerator(generate).withToolsProvider(provideTools);
}

async function generate(ctl: GeneratorController, history: Chat) {
  const settings = ctl.getPluginConfig(schematics());
  const tools = ctl.getToolDefinitions();
  const body = {
    model: settings.get("model").trim(),
    messages: await messages(history, ctl.client),
    tools: tools.length ? tools : undefined,
    stream: true,
    ...sampling(settings),
  };
  const headers = { ...(await identity(ctl)), ...choices(settings) };
  const reply = new Reply(ctl);
  try {
    for await (const event of events(await send("/v1/chat/completions", { body, headers, signal: ctl.abortSignal }))) {
      reply.add(event.choices?.[0]?.delta ?? {});
    }
  } catch (error) {
    ctl.abortSignal.throwIfAborted(); // Stop is no failure, whatever it did to the connection.
    throw error;
  }
  reply.end();
}

async function provideTools(ctl: ToolsProviderController) {
  const settings = ctl.getPluginConfig(schematics());
  if (!settings.get("tools")) return [];
  const headers = { ...(await identity(ctl)), space: settings.get("space") };
  type Offer = { name: string; description: string; parameters: object };
  const offers = await ask<Offer[]>("/tools", { headers }).catch(error => {
    console.error(error); // A chat with another model in the picker can go on without them.
    return [];
  });
  return offers.map(({ name, description, parameters }) =>
    rawFunctionTool({
      name,
      description,
      parametersJsonSchema: parameters,
      async implementation(body, { signal, warn }) {
        const result = await ask<{ text: string; error: boolean }>(`/tools/${name}`, { body, headers, signal });
        if (result.error) warn(result.text);
        return result.text;
      },
    }),
  );
}
