// Links and forms replace <main> without a page load. A page is shown only once its photos are
// decoded, and the next track of a queue is prefetched.
import { applyExposure, loadPhotos } from "./photos.js";
import { forgetTicks, restoreTicks } from "./selection.js";

// A key pressed sooner than this after a page appears was meant for the previous page.
const MIN_DISPLAY_MS = 150;
const OFFLINE_HTML = `<main><h1>apetrap is not running</h1>
  <p class="notice" role="alert">Your last step may not be saved. Start <code>apetrap review</code>
  again, and open the address that it prints.
  <p><button data-command="back" autofocus>Go back</button></main>`;

const messageDialog = document.querySelector("#message");
let currentPage = { url: location.href, title: document.title, main: getMain() };
let lastRequest = Promise.resolve();
let busyCount = 0;

function getMain() {
  return document.querySelector("main");
}

export function isBusy() {
  return busyCount > 0;
}

/** Disable the shortcuts and controls until `promise` settles. */
export async function blockInputUntil(promise) {
  busyCount++;
  document.body.ariaBusy = true;
  try {
    return await promise;
  } finally {
    document.body.ariaBusy = --busyCount > 0;
  }
}

async function fetchPage(url, body) {
  let response, html;
  try {
    // keepalive lets a review outlive its tab.
    response = await fetch(url, body ? { method: "POST", body, keepalive: true } : {});
    html = await response.text();
  } catch {
    [response, html] = [null, OFFLINE_HTML];
  }
  const source = new DOMParser().parseFromString(html, "text/html");
  const main = document.importNode(source.querySelector("main") ?? source.body, true);
  // A saved change always redirects, so an error after a redirect is the next page's.
  const isRefused = !response || Boolean(body && !response.redirected);
  const hash = new URL(url, location).hash;
  return { url: response && response.url + hash, title: source.title, source, main, isRefused };
}

async function prefetchNextPage(page) {
  const url = page.main.dataset.nextUrl;
  if (!url || page.isPrefetching) return;
  page.isPrefetching = true;
  const next = await fetchPage(url);
  await loadPhotos(next.main);
  // The end of a queue depends on the review that is still to come.
  if (next.main.dataset.track) page.next = next;
}

function displayPage(page) {
  if (getMain() !== page.main) getMain().replaceWith(page.main);
  applyExposure(page.main);
  restoreTicks(page.main);
  prefetchNextPage(page);
}

function updateLiveElements(page) {
  for (const element of page.source?.querySelectorAll("[data-live]") ?? []) {
    document.getElementById(element.id)?.replaceWith(document.importNode(element, true));
  }
}

function enterPage(page, { isTraversal = false } = {}) {
  if (!isTraversal && page.url !== location.href) {
    history.replaceState({ scrollY }, "");
    history.pushState({ scrollY: 0 }, "", page.url);
  }
  const isSamePage = page.url === currentPage.url;
  currentPage = page;
  document.title = page.title;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  displayPage(page);
  if (!isSamePage) scrollTo(0, history.state?.scrollY ?? 0);
  if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

function showRefusal(page) {
  messageDialog.replaceChildren(...page.main.childNodes);
  messageDialog.close();
  messageDialog.showModal();
}

/** Send requests in order, so that an undo cannot overtake the review before it. */
function enqueueRequest(url, body) {
  return (lastRequest = lastRequest.then(() => fetchPage(url, body)));
}

async function visit(url, body, options) {
  const page = await enqueueRequest(url, body);
  if (page.isRefused) return showRefusal(page);
  if (body) forgetTicks(getMain());
  await loadPhotos(page.main);
  enterPage(page, options);
  updateLiveElements(page);
  await waitForDisplay(MIN_DISPLAY_MS);
}

function waitForDisplay(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/** Show the prefetched page at once, and return to this one if the request is refused. */
async function advance(url, body, next) {
  const origin = currentPage;
  if (getMain() !== next.main) blockInputUntil(waitForDisplay(MIN_DISPLAY_MS));
  enterPage(next);
  const page = await enqueueRequest(url, body);
  if (!page.isRefused) return updateLiveElements(page);
  enterPage(origin);
  showRefusal(page);
}

/**
 * Capture the request of a link or submit button. `preview` shows its prefetched result and
 * sends nothing, `cancel` reverses that, and `run` sends the request.
 */
export function createRequest(control, form = control.form) {
  let url = control.getAttribute("href") ?? form.getAttribute("action");
  let body = form && new URLSearchParams(new FormData(form, control.form ? control : null));
  if (form?.method === "get") {
    url += `?${new URLSearchParams([...body].filter(([, value]) => value))}`;
    body = null;
  }
  const next = control.hasAttribute("data-advances") && currentPage.next;
  return {
    preview: () => next && displayPage(next),
    cancel: () => displayPage(currentPage),
    run: () => (next ? advance(url, body, next) : blockInputUntil(visit(url, body))),
  };
}

export function goBack() {
  if (messageDialog.open) messageDialog.close();
  else history.back();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (!(isBusy() && link.hasAttribute("data-advances"))) createRequest(link).run();
});
addEventListener("submit", (event) => {
  event.preventDefault();
  if (!isBusy()) createRequest(event.submitter ?? event.target, event.target).run();
});
addEventListener("change", (event) => {
  const form = event.target.closest("[data-submit-on-change]");
  if (form && event.target.matches("select")) createRequest(form, form).run();
});
addEventListener("popstate", () => {
  blockInputUntil(visit(location.href, null, { isTraversal: true }));
});
// Another tab may have added to the history.
addEventListener("focus", async () => updateLiveElements(await enqueueRequest(location.href)));

history.scrollRestoration = "manual";
blockInputUntil(loadPhotos(currentPage.main).then(() => displayPage(currentPage)));
