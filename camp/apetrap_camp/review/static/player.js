// Plays a track's source clip from the track's start, with its box.
const BOX_ATTRIBUTES = ["x", "y", "width", "height"];
const BOX_MARGIN_S = 0.25;

export function togglePlayback() {
  const container = document.querySelector("[data-playback]");
  const video = container.querySelector("video");
  if (!video) startPlayback(container, JSON.parse(container.dataset.playback));
  else if (video.paused) video.play();
  else video.pause();
}

/** Try each source in turn: the last is transcoded, and plays in every browser. */
function startPlayback(container, { sources, startS, trajectory }) {
  const video = Object.assign(document.createElement("video"), { controls: true, muted: true });
  const button = container.querySelector("button");
  let source;

  function loadNextSource() {
    if ((source = sources.shift())) {
      video.src = source.url;
      return;
    }
    video.remove();
    button.textContent = "The file has changed, or cannot be read";
  }

  function drawBox() {
    const box = interpolateBox(trajectory, video.currentTime + source.offsetS);
    const rectangle = container.querySelector("rect");
    BOX_ATTRIBUTES.forEach((name, index) => rectangle.setAttribute(name, box[index]));
    if (!video.paused) requestAnimationFrame(drawBox);
  }

  video.onerror = loadNextSource;
  video.onloadedmetadata = () => {
    // A browser that decodes only the sound reports no error.
    if (!video.videoWidth) return loadNextSource();
    video.currentTime = startS - source.offsetS;
    video.play().catch(() => {}); // rejected if the page changes first
  };
  video.onplay = video.onpause = video.onseeked = () => {
    button.textContent = video.paused ? "Play" : "Pause";
    if (source) drawBox();
  };
  button.textContent = "Loading…";
  container.querySelector("svg").before(video);
  loadNextSource();
}

function interpolateBox(trajectory, timeS) {
  const [endS, endBox] = trajectory.find(([pointS]) => pointS >= timeS) ?? trajectory.at(-1);
  const [startS, startBox] = trajectory.findLast(([pointS]) => pointS <= timeS) ?? trajectory[0];
  if (timeS < startS - BOX_MARGIN_S || timeS > endS + BOX_MARGIN_S) return [0, 0, 0, 0];
  const fraction = endS > startS ? (timeS - startS) / (endS - startS) : 0;
  return startBox.map((value, index) => value + fraction * (endBox[index] - value));
}
