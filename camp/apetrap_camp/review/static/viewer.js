// An enlarged face, beside a candidate's faces where there are any.
const MAX_ZOOM = 6;
const ZOOM_STEP = 1.25;

const viewer = document.querySelector("#viewer");
let state;

function listPhotos(element) {
  return [...element.querySelectorAll("img")];
}

/** Open on `photo`: a face of the track, of a candidate, or of a tile. */
export function openViewer(photo = findActivePhoto()) {
  if (!photo) return;
  const tile = photo.closest(".tile");
  const scope = photo.closest(".proposals section") ?? document;
  const candidates = [...scope.querySelectorAll("[data-references]:has(img)")];
  const candidate = photo.closest("[data-references]");
  const subjects = tile ? [photo] : [...scope.querySelectorAll("[data-subject] img, .tile img")];
  state = {
    subjects,
    candidates,
    subjectIndex: Math.max(subjects.indexOf(photo), 0),
    candidateIndex: Math.max(candidates.indexOf(candidate), 0),
    referenceIndex: candidate ? listPhotos(candidate).indexOf(photo) : 0,
    zoom: 1,
  };
  renderViewer();
  viewer.showModal();
}

function findActivePhoto() {
  const selectors = [".tile:hover img", ".tile:focus-within img", "[data-subject] img, .tile img"];
  return selectors.map((selector) => document.querySelector(selector)).find(Boolean);
}

function getCyclic(items, index) {
  return items.at(index % items.length);
}

function renderViewer() {
  const candidate = getCyclic(state.candidates, state.candidateIndex);
  const photos = [
    getCyclic(state.subjects, state.subjectIndex),
    candidate && getCyclic(listPhotos(candidate), state.referenceIndex),
  ];
  viewer.querySelectorAll("figure").forEach((figure, index) => {
    figure.hidden = !photos[index];
    if (figure.hidden) return;
    figure.querySelector("img").src = photos[index].src;
    figure.querySelector("figcaption").textContent = photos[index].alt;
  });
  viewer.style.setProperty("--zoom", state.zoom);
}

function changeZoom(factor) {
  state.zoom = Math.min(Math.max(state.zoom * factor, 1), MAX_ZOOM);
  renderViewer();
}

export function handleViewerKey(key) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0;
  state.subjectIndex += step;
  state.referenceIndex += step;
  if (key.toLowerCase() === "c") state.candidateIndex++;
  changeZoom({ "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[key] ?? 1);
}

addEventListener("click", ({ target }) => {
  if (viewer.contains(target)) viewer.close();
  else if (target.matches("[data-subject] img, [data-references] img")) openViewer(target);
});
viewer.addEventListener("wheel", (event) => {
  event.preventDefault();
  changeZoom(ZOOM_STEP ** -Math.sign(event.deltaY));
});
// Both images magnify the same region, which follows the pointer.
viewer.addEventListener("pointermove", (event) => {
  const box = event.target.closest("figure div")?.getBoundingClientRect();
  if (!box) return;
  const [x, y] = [(event.clientX - box.x) / box.width, (event.clientY - box.y) / box.height];
  viewer.style.setProperty("--origin", `${100 * x}% ${100 * y}%`);
});
