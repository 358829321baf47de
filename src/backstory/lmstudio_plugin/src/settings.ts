// The fields in a chat's sidebar, and what they mean for a request.

import { createConfigSchematics, type InferParsedConfig } from "@lmstudio/sdk";

type Settings = InferParsedConfig<ReturnType<typeof schematics>>;

// These are text fields because LM Studio's numeric ones cannot be left empty.
const NUMBERS = {
  temperature: "Temperature",
  top_p: "Top P",
  top_k: "Top K",
  min_p: "Min P",
  repeat_penalty: "Repeat Penalty",
  max_tokens: "Maximum Tokens",
};
const number = (name: keyof typeof NUMBERS) => ({ displayName: NUMBERS[name], placeholder: "The model's default" });
// Without this, a row that has been added but not yet filled in would fail the whole chat.
const list = (displayName: string, hint: string) => ({ displayName, hint, allowEmptyStrings: true });
const choice = (displayName: string, hint: string) => ({ displayName, hint, options: ["Default", "On", "Off"] });

export function schematics(saved: string[] = []) {
  const fallback = "Default is as in Backstory's own settings.";
  return createConfigSchematics()
    .field("model", "string", { displayName: "Model", placeholder: "The loaded model" }, "")
    .field("space", "string", { displayName: "Space", hint: "A project or story whose chats stay together." }, "")
    .field("seeds", "stringArray", list("Memories to Inject", "As in cats/diet.json or cats/*.json."), [])
    .field("available", "stringArray", list("Available Memories", "To copy from. Edits here do nothing."), saved)
    .field("summarize_seeds", "select", choice("Summarise Injected Memories", fallback), "Default")
    .field("summary_prompt", "string", { displayName: "Summary Prompt", isParagraph: true }, "")
    .field("auto_inject", "select", choice("Auto-Inject", `Add facts and excerpts unasked. ${fallback}`), "Default")
    .field("number_replies", "select", choice("Number the Replies", fallback), "Default")
    .field("tools", "boolean", { displayName: "Memory Tools", hint: "Let the model search and save." }, true)
    .field("temperature", "string", number("temperature"), "")
    .field("top_p", "string", number("top_p"), "")
    .field("top_k", "string", number("top_k"), "")
    .field("min_p", "string", number("min_p"), "")
    .field("repeat_penalty", "string", number("repeat_penalty"), "")
    .field("max_tokens", "string", number("max_tokens"), "")
    .field("stop", "stringArray", list("Stop Strings", "The reply ends before any of these."), [])
    .build();
}

/** Only what the user has set, so that the rest stays as the model has it. */
export function sampling(settings: Settings) {
  const stop = settings.get("stop").filter(Boolean);
  const values: Record<string, unknown> = stop.length ? { stop } : {};
  for (const [name, label] of Object.entries(NUMBERS)) {
    const text = settings.get(name as keyof typeof NUMBERS).trim();
    if (!text) continue;
    const whole = name === "top_k" || name === "max_tokens";
    if (!(whole ? /^-?\d+$/ : /^\d*[.,]?\d+$/).test(text)) {
      throw new Error(`${label} must be empty or a number such as ${whole ? 40 : 0.8}, not "${text}".`);
    }
    values[name] = Number(text.replace(",", "."));
  }
  return values;
}

/** The headers that carry this chat's choices about memory. */
export function choices(settings: Settings) {
  const options: Record<string, unknown> = { summary_prompt: settings.get("summary_prompt").trim() || undefined };
  for (const name of ["auto_inject", "number_replies", "summarize_seeds"] as const) {
    if (settings.get(name) !== "Default") options[name] = settings.get(name) === "On";
  }
  const seeds = JSON.stringify(settings.get("seeds"));
  return { space: settings.get("space"), seeds, options: JSON.stringify(options) };
}
