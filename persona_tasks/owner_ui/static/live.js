// Keeps a page current. Every page also works without this: it only swaps in the server's HTML.
"use strict";

const AHEAD_PIXELS = 600;

const source = document.body.dataset.refresh;
const paging = document.getElementById("paging");
const timeline = document.querySelector(".timeline");
const lastSeen = new Map();
const calls = new Map();
let isFetchingEvents = false;
let isLeaving = false;

async function fetchPage(url) {
  const response = await fetch(url, { headers: { "x-live": document.body.dataset.view } });
  if (response.status === 401 || response.status === 410) {
    // Logged out, or forgotten: nothing may stay on the screen.
    isLeaving = true;
    document.querySelector("main").replaceChildren();
    location.assign(location.pathname);
    return null;
  }
  if (!response.ok) return null;
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function swap(region, fresh) {
  // Replacing a link between the press and the release would swallow the click.
  if (lastSeen.get(region.id) === fresh.outerHTML || region.matches(":active")) return;
  lastSeen.set(region.id, fresh.outerHTML);
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  for (const details of region.querySelectorAll("details[id][open]")) {
    fresh.querySelector(`#${details.id}`)?.setAttribute("open", "");
  }
  // A box's value names the version that it stands for, so a changed proposal loses its tick.
  for (const box of region.querySelectorAll("input[id]:checked")) {
    const successor = fresh.querySelector(`#${box.id}`);
    if (successor?.value === box.value) successor.checked = true;
  }
  if (region.matches("select")) fresh.value = region.value;
  region.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const page = await fetchPage(source);
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page?.getElementById(region.id);
    if (fresh) swap(region, fresh);
  }
  await extendTimeline();
}

// A result may come pages after its call, so it is moved there once both are here.
function place(item) {
  const call = calls.get(item.dataset.call);
  if (item.matches(".tool_call")) {
    calls.set(item.dataset.call ?? "", item);
  } else if (call) {
    const details = call.querySelector("details");
    const inner = item.querySelector("details");
    const parts = details.querySelector("ol") ?? details.appendChild(document.createElement("ol"));
    details.open ||= inner.open;
    inner.open = true;
    call.classList.toggle("failed", item.matches(".failed"));
    parts.append(item);
  }
}

function eventCount() {
  return isLeaving ? 0 : Number(document.getElementById("capture").dataset.events);
}

function showProgress() {
  const last = Number(timeline.dataset.after);
  const numbers = { first: Number(paging.dataset.first), last, total: Math.max(last, eventCount()) };
  const words = paging.dataset.words.replace(/{(\w+)}/g, (_, key) => numbers[key].toLocaleString("en"));
  if (last) paging.querySelector("span").textContent = words;
  paging.querySelector("a").hidden = last >= numbers.total;
}

async function fetchEvents() {
  const resume = Number(timeline.dataset.resume);
  const fresh = (await fetchPage(`${paging.dataset.source}after=${resume}`))?.querySelector("ol");
  document.getElementById("unreadable")?.toggleAttribute("hidden", Boolean(fresh));
  if (!fresh) return false;
  const isReading = timeline.contains(document.activeElement);
  const follows = scrollY > 0 && isNear(0) && !isReading && document.querySelector("[data-busy]");
  const growing = [...timeline.querySelectorAll("[data-seq]")].filter((item) => item.dataset.seq > resume);
  const focused = growing.find((item) => item.contains(document.activeElement));
  const items = [...fresh.children];
  const successor = (old) => items.find((item) => item.dataset.seq === old.dataset.seq);
  for (const old of growing) {
    successor(old)?.querySelector("details")?.toggleAttribute("open", Boolean(old.querySelector("[open]")));
    old.remove();
  }
  for (const item of items) place(timeline.appendChild(item));
  if (focused) successor(focused)?.querySelector("summary, a").focus({ preventScroll: true });
  if (items.length) document.getElementById("none")?.remove();
  Object.assign(timeline.dataset, { ...fresh.dataset });
  if (follows) paging.scrollIntoView({ block: "nearest" });
  return !follows;
}

function isNear(pixels) {
  return paging.getBoundingClientRect().top < innerHeight + pixels;
}

async function extendTimeline() {
  if (!paging || isFetchingEvents) return;
  isFetchingEvents = true;
  try {
    while (Number(timeline.dataset.after) < eventCount() && isNear(AHEAD_PIXELS) && (await fetchEvents()));
  } finally {
    isFetchingEvents = false;
    showProgress();
  }
}

async function keepCurrent() {
  while (!isLeaving) {
    const isBusy = document.querySelector("[data-busy], .status.running, .status.queued");
    const seconds = Number(document.body.dataset.seconds ?? (isBusy && !document.hidden ? 0.7 : 2));
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    const failed = await refresh().then(() => false, () => true);
    document.getElementById("offline")?.toggleAttribute("hidden", !failed);
  }
}

for (const region of document.querySelectorAll("[data-live]")) lastSeen.set(region.id, region.outerHTML);
if (paging) {
  [...timeline.children].forEach(place);
  new IntersectionObserver(() => extendTimeline(), { rootMargin: `${AHEAD_PIXELS}px` }).observe(paging);
}
const tickAll = document.getElementById("tick-all");
tickAll?.removeAttribute("hidden");
tickAll?.addEventListener("click", () => {
  const boxes = [...tickAll.form.querySelectorAll("[type=checkbox]")];
  const checked = !boxes.every((box) => box.checked);
  for (const box of boxes) box.checked = checked;
});
// The second click of two may land on another button, once the first has brought a new page.
document.addEventListener("click", (click) => {
  if (click.detail > 1 && click.target.closest("form[method=post] button:not([type=button])")) click.preventDefault();
});
// After a refusal, a reload shows the page, and does not send its form again.
if (document.body.dataset.address) {
  const address = new URL(document.body.dataset.address, location);
  const login = new URL(location).searchParams.get("login");
  if (login) address.searchParams.set("login", login);
  history.replaceState(null, "", address);
}
if (source) keepCurrent();
