// The ticks of a grid of tracks. They are remembered by track, never by position.
const CHECKBOX = ".tile input[type=checkbox]";
const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function listCheckboxes(root = document) {
  return [...root.querySelectorAll(CHECKBOX)];
}

function getStorageKey(checkbox) {
  const project = document.querySelector(".brand").textContent;
  return `${project}/${checkbox.closest(".tile").dataset.scope}/${checkbox.value}`;
}

function storeTicks(checkboxes) {
  for (const checkbox of checkboxes) sessionStorage[getStorageKey(checkbox)] = checkbox.checked;
  updateCount(document);
}

function updateCount(root) {
  const output = root.querySelector("[data-ticked-count]");
  if (output) output.value = listCheckboxes(root).filter((checkbox) => checkbox.checked).length;
}

/** A track whose face failed to load is unticked, so that it is not confirmed unseen. */
export function restoreTicks(root) {
  for (const checkbox of listCheckboxes(root)) {
    const stored = sessionStorage[getStorageKey(checkbox)];
    if (stored) checkbox.checked = stored === "true";
    const photo = checkbox.closest(".tile").querySelector("img:not([loading=lazy])");
    if (photo?.complete && !photo.naturalWidth) checkbox.checked = !(checkbox.disabled = true);
  }
  updateCount(root);
}

/** Forget the ticked tracks once they are saved. Unticked ones stay so, even after an undo. */
export function forgetTicks(root) {
  for (const checkbox of listCheckboxes(root)) {
    if (checkbox.checked) sessionStorage.removeItem(getStorageKey(checkbox));
  }
}

export function toggleTicks() {
  const checkboxes = listCheckboxes().filter((checkbox) => !checkbox.disabled);
  const isTicked = !checkboxes.every((checkbox) => checkbox.checked);
  for (const checkbox of checkboxes) checkbox.checked = isTicked;
  storeTicks(checkboxes);
}

/** Focus the nearest tile in the direction of the arrow `key`. Return whether `key` applies. */
export function moveFocus(key) {
  const checkboxes = listCheckboxes();
  if (!(key in ARROW_STEPS && checkboxes.length)) return false;
  const [stepX, stepY] = ARROW_STEPS[key];
  const index = checkboxes.indexOf(document.activeElement);
  let target = checkboxes[index < 0 ? 0 : index + stepX];
  if (index >= 0 && stepY) {
    const origin = checkboxes[index].getBoundingClientRect();
    const measureDistance = (checkbox) => {
      const { x, y } = checkbox.getBoundingClientRect();
      const rowDistance = (y - origin.y) * stepY;
      return rowDistance > origin.height ? 100 * rowDistance + Math.abs(x - origin.x) : Infinity;
    };
    target = checkboxes.reduce(
      (best, checkbox) => (measureDistance(checkbox) < measureDistance(best) ? checkbox : best),
      target,
    );
  }
  target?.focus();
  return true;
}

addEventListener("change", ({ target }) => target.matches(CHECKBOX) && storeTicks([target]));
