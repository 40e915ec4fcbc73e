// Loading of the photos, and the choice between normalised and original exposure.
let showsOriginal = false;

/** Resolve once every eagerly loaded photo under `root` is decoded or has failed. */
export async function loadPhotos(root) {
  applyExposure(root);
  const photos = root.querySelectorAll("img[data-photo]:not([loading=lazy])");
  await Promise.allSettled([...photos].map((photo) => photo.decode()));
}

export function applyExposure(root) {
  for (const photo of root.querySelectorAll("img[data-photo][src]")) {
    const url = new URL(photo.getAttribute("src"), location);
    if (url.searchParams.has("original") === showsOriginal) continue;
    if (showsOriginal) url.searchParams.set("original", "1");
    else url.searchParams.delete("original");
    photo.src = url;
  }
  root.querySelector("[data-command=toggle-exposure]")?.setAttribute("aria-pressed", showsOriginal);
}

export function toggleExposure() {
  showsOriginal = document.body.classList.toggle("original");
  applyExposure(document);
}
