// Keyboard shortcuts: a key activates the control whose data-key attribute matches it.
//
// Keys less than BURST_GAP_MS apart form a burst, and only a burst's first key is a shortcut. Its
// request is previewed at once, but sent when the burst ends. A capital, or a letter that is no
// shortcut, shows that the burst is a name: the request is cancelled, and the name field gets it.
import { blockInputUntil, createRequest, goBack, isBusy } from "./navigation.js";
import { toggleExposure } from "./photos.js";
import { togglePlayback } from "./player.js";
import { moveFocus, toggleTicks } from "./selection.js";
import { handleViewerKey, openViewer } from "./viewer.js";

const BURST_GAP_MS = 300;
const SHORTCUTS = /^[cdelnprstvxyz\d]$/;
const TEXT_FIELD = "input:not([type=checkbox]), select, textarea";
const COMMANDS = {
  back: goBack,
  compare: () => openViewer(),
  play: togglePlayback,
  reload: () => location.reload(),
  "toggle-exposure": toggleExposure,
  "toggle-ticks": toggleTicks,
};

let burst = null;

function findControl(key) {
  return document.querySelector(`[data-key="${key}"]:not(:disabled)`);
}

function startBurst(control) {
  burst = { text: "" };
  blockInputUntil(new Promise((resolve) => (burst.unblock = resolve)));
  burst.request = control && createRequest(control);
  burst.request?.preview();
}

function endBurst() {
  if (!burst) return;
  clearTimeout(burst.timer);
  burst.request?.run();
  burst.unblock();
  burst = null;
}

function cancelRequest() {
  burst?.request?.cancel();
  if (burst) burst.request = null;
}

function handleCharacter(character, key, isName) {
  const isRepeat = burst?.text.endsWith(character);
  if (!burst) {
    const control = isBusy() || isName ? null : findControl(key);
    // These send no request, so they are harmless and need no delay.
    if (control?.matches("label, [data-command]")) return control.click();
    startBurst(control);
  }
  burst.text += character;
  if (!isRepeat) {
    clearTimeout(burst.timer);
    burst.timer = setTimeout(endBurst, BURST_GAP_MS);
  }
  if (!isName) return;
  cancelRequest();
  const field = document.querySelector("[data-typing-target]");
  if (!field) return;
  field.focus();
  field.value = burst.text;
  endBurst();
}

addEventListener("keydown", (event) => {
  if (event.target.matches(TEXT_FIELD)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const dialog = document.querySelector("dialog[open]");
  // Match digits by physical key: AZERTY layouts need Shift for them.
  const digit = event.code.match(/^Digit(\d)$/)?.[1];
  const key = digit ?? event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    const shortcut = { z: event.shiftKey ? "r" : "z", y: "r" }[key];
    if (!shortcut || dialog || event.repeat) return;
    event.preventDefault();
    findControl(shortcut)?.click();
  } else if (dialog?.id === "viewer") {
    if (key === "l") toggleExposure();
    handleViewerKey(event.key);
  } else if (dialog || event.altKey) {
    return;
  } else if (moveFocus(event.key)) {
    event.preventDefault();
  } else if (digit || /^[\p{L}\d]$/u.test(event.key)) {
    event.preventDefault();
    const isName = (event.shiftKey && !digit) || !SHORTCUTS.test(key);
    // Auto-repeat would confirm the following tracks unseen.
    if (!event.repeat) handleCharacter(event.key, key, isName);
  }
});
addEventListener("click", ({ target }) => {
  COMMANDS[target.closest("[data-command]")?.dataset.command]?.();
});
for (const type of ["pointerdown", "pagehide"]) addEventListener(type, endBurst);
// The address has already changed, so a pending request must not add a page to the history.
addEventListener("popstate", () => (cancelRequest(), endBurst()));
