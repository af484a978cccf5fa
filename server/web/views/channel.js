// The board's main channel.

import { h } from "../core/dom.js";
import { read } from "../core/live.js";
import { empty, header, whenLoaded } from "../ui/parts.js";
import { thread } from "../ui/thread.js";

/** @param {string} board */
export function channelView(board) {
  const advice = "This thread is for what belongs to no card. Mention a profile, such as @orchestrator, to wake it.";
  return [
    header("Channel"),
    whenLoaded(read("kanban_show", { task_id: "main", board }), (shown) =>
      h(
        "div.page.chat",
        { tabindex: 0 },
        h("div.narrow", !shown.comments.length && empty("channel", "No messages yet", advice), thread(board, shown)),
      ),
    ),
  ];
}
