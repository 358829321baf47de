// Hands a streamed reply to LM Studio.

import type { GeneratorController } from "@lmstudio/sdk";

type CallDelta = { index?: number; id?: string; function?: { name?: string; arguments?: string } };
type Delta = { content?: string; reasoning_content?: string; reasoning?: string; tool_calls?: CallDelta[] };
type Call = { id?: string; name: string; json: string };

export class Reply {
  /** Servers send reasoning in a field of its own or between tags in the text. */
  private reasoning?: "field" | "tags";
  private atLineStart = true;
  private calls = new Map<unknown, Call>();
  /** LM Studio takes one call at a time and a server may interleave them, so only the first is shown as it comes. */
  private shown?: Call;

  constructor(private ctl: GeneratorController) {}

  add({ content, reasoning_content, reasoning, tool_calls }: Delta) {
    const thought = reasoning_content || reasoning;
    if (thought) {
      this.setReasoning("field");
      this.ctl.fragmentGenerated(thought, { reasoningType: "reasoning" });
    }
    if ((content || tool_calls?.length) && this.reasoning === "field") this.setReasoning(undefined);
    for (const piece of content?.split(/(<\/?think>)/) ?? []) if (piece) this.addText(piece);
    for (const delta of tool_calls ?? []) this.addCall(delta);
  }

  end() {
    this.setReasoning(undefined);
    for (const call of this.calls.values()) {
      if (call !== this.shown) this.show(call);
      try {
        const { id, name, json } = call;
        this.ctl.toolCallGenerationEnded({ type: "function", id, name, arguments: JSON.parse(json || "{}") });
      } catch {
        this.ctl.toolCallGenerationFailed(new Error(`The arguments for ${call.name} are no JSON object: ${call.json}`));
      }
    }
  }

  private addText(piece: string) {
    if (piece === "<think>" && this.atLineStart) this.setReasoning("tags");
    else if (piece === "</think>" && this.reasoning) this.setReasoning(undefined);
    else this.ctl.fragmentGenerated(piece, { reasoningType: this.reasoning ? "reasoning" : "none" });
    this.atLineStart = piece.endsWith("\n");
  }

  /** The tags are what tells reasoning from the answer when this reply comes back as history. */
  private setReasoning(reasoning: typeof this.reasoning) {
    if (!reasoning !== !this.reasoning) {
      const reasoningType = reasoning ? "reasoningStartTag" : "reasoningEndTag";
      this.ctl.fragmentGenerated(reasoning ? "<think>" : "</think>", { reasoningType, isStructural: true });
    }
    this.reasoning = reasoning;
  }

  private addCall({ index, id, function: part }: CallDelta) {
    const call = this.calls.get(index ?? id) ?? { id, name: "", json: "" };
    this.calls.set(index ?? id, call);
    call.name += part?.name ?? "";
    call.json += part?.arguments ?? "";
    if (!part?.arguments) return; // The name may not be complete before they begin.
    if (call === this.shown) this.ctl.toolCallGenerationArgumentFragmentGenerated(part.arguments);
    else if (!this.shown && this.calls.size === 1) this.show((this.shown = call));
  }

  private show({ id, name, json }: Call) {
    this.ctl.toolCallGenerationStarted({ toolCallId: id });
    this.ctl.toolCallGenerationNameReceived(name);
    this.ctl.toolCallGenerationArgumentFragmentGenerated(json);
  }
}
