"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const videos = data.videos.map(([name, seconds, frames, peak, events], number) => ({ name, seconds, frames, peak, events, number }));
const byId = (id) => document.getElementById(id);
const filters = byId("filters");

// Children are appended as nodes or as text, never parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== undefined) node.setAttribute(name, value);
  node.append(...children.filter((child) => child));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function clock(seconds) {
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}:${two(seconds % 60)}`;
}
const moment = (seconds, frame) => (seconds == null ? `frame ${frame}` : clock(seconds));
const folderOf = (name) => name.slice(0, name.lastIndexOf("/") + 1);
const videoLink = (video) => html("a", { href: `#video/${video.number}` }, video.name);

function card(event, ...more) {
  const media = event.clip
    ? html("video", { class: "media", src: event.clip, poster: event.picture, controls: "", preload: "none", playsinline: "" })
    : event.picture && html("img", { class: "media", src: event.picture, alt: event.kind ?? "", loading: "lazy" });
  const span = `${moment(event.start_seconds, event.start_frame)} to ${moment(event.end_seconds, event.end_frame)}`;
  const line = html("div", { class: "line" }, html("b", {}, span), html("span", { class: "score" }, event.peak_score.toFixed(2)));
  const heat = event.heat && html("details", { class: "heat" }, html("summary", {}, "Heat map"),
    html("img", { src: event.heat, alt: "Heat map of what matched the sentence", loading: "lazy" }));
  return html("article", { class: "card" }, media, heat, html("div", { class: "body" }, line, html("p", {}, event.reason), ...more));
}

// Long lists grow a page at a time.
function paged(list, button, items, size, render) {
  list.replaceChildren();
  button.onclick = () => {
    list.append(...items.slice(list.childElementCount, list.childElementCount + size).map(render));
    button.hidden = list.childElementCount >= items.length;
  };
  button.onclick();
}

function showEvents() {
  const { kind, folder, score, from, to } = Object.fromEntries(new FormData(filters));
  const chosen = data.events.filter((event) =>
    (!kind || event.kind === kind) && videos[event.video].name.startsWith(folder) && event.peak_score >= Number(score) &&
    (!from || event.date >= from) && (!to || event.date?.slice(0, 10) <= to));
  byId("event-count").textContent = data.events.length
    ? `Highest score first: ${chosen.length.toLocaleString()} of ${data.events.length.toLocaleString()}.`
    : `No score reached the threshold of ${data.threshold}. Videos lists the footage by its peak.`;
  paged(byId("event-list"), byId("more-events"), chosen, 24, (event) =>
    card(event, html("p", {}, videoLink(videos[event.video])), event.date && html("p", { class: "quiet" }, `${event.date} UTC`)));
}

function showVideos() {
  const text = byId("video-search").value.toLowerCase();
  const chosen = videos.filter((video) => video.name.toLowerCase().includes(text)).sort((a, b) => b.peak - a.peak);
  paged(byId("video-list"), byId("more-videos"), chosen, 100, (video) => {
    const length = video.seconds == null ? `${video.frames} frames` : clock(video.seconds);
    return html("tr", {}, ...[videoLink(video), length, String(video.events), video.peak.toFixed(2)].map((cell) => html("td", {}, cell)));
  });
}

function timeline(details) {
  const band = (name, start, end, y, height) => svg("rect", { class: name, x: start, width: end - start, y, height });
  const step = details.frames / details.curve.length;
  const points = details.curve.map((value, place) => `${place * step},${1000 - value} ${(place + 1) * step},${1000 - value}`);
  const level = 1000 - 1000 * data.threshold;
  return html("figure", {},
    html("figcaption", { class: "quiet" }, `Score from 0 to 1; dashed at ${data.threshold}`,
      html("span", { class: "event" }, "■ events"), details.labels && html("span", { class: "truth" }, "■ annotated")),
    svg("svg", { class: "timeline", viewBox: `0 -10 ${details.frames} 1090`, preserveAspectRatio: "none", role: "img" },
      band("plot", 0, details.frames, 0, 1000),
      ...details.events.map((event) => band("event", event.start_frame, event.end_frame, 0, 1000)),
      ...(details.labels ?? []).map(([start, end]) => band("truth", start, end, 1025, 45)),
      svg("line", { class: "threshold", x2: details.frames, y1: level, y2: level }),
      svg("polyline", { class: "trace", points: points.join(" ") })),
    html("div", { class: "line quiet" }, ...details.ticks.map(([frame, seconds]) => html("small", {}, moment(seconds, frame)))));
}

// A page opened from disk may not fetch, but it may load scripts.
const waiting = new Map();
const framesift = { loaded: (file, details) => waiting.get(file)(details) };

async function showVideo(video) {
  const file = Math.floor(video.number / data.videosPerFile);
  byId("video").replaceChildren(html("h2", {}, video.name));
  const details = (await new Promise((resolve) => {
    waiting.set(file, resolve);
    document.head.append(html("script", { src: `videos/${file}.js` }));
  }))[video.number % data.videosPerFile];
  if (location.hash !== `#video/${video.number}`) return;
  const withMedia = new Map(data.events.filter((event) => event.video === video.number).map((event) => [event.start_frame, event]));
  const nearest = (side, sentences) => sentences.length && html("p", { class: "quiet" }, `Nearest ${side}: ${sentences.join("; ")}`);
  const list = html("div", { class: "cards" }), more = html("button", {}, "Show more");
  byId("video").replaceChildren(html("h2", {}, video.name), timeline(details), list, more);
  paged(list, more, details.events, 24, (event) => card({ ...event, ...withMedia.get(event.start_frame) },
    event.setting && html("p", { class: "quiet" }, `Setting: ${event.setting}`),
    nearest("anomalous", event.anomalous_sentences), nearest("normal", event.normal_sentences)));
}

function route() {
  const [wanted, number] = location.hash.slice(1).split("/");
  const page = byId(wanted)?.matches("section") && (wanted !== "video" || videos[number]) ? wanted : "events";
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== page;
  for (const link of document.querySelectorAll("nav a")) link.toggleAttribute("aria-current", link.hash === `#${page}`);
  if (page === "videos" && !byId("video-list").childElementCount) showVideos();
  if (page === "video") showVideo(videos[number]);
}

function offer(select, values) {
  for (const value of [...new Set(values)].filter(Boolean).sort()) select.append(html("option", { value }, value));
  select.parentElement.hidden = select.length < 2;
}

const folders = new Set(data.events.map((event) => folderOf(videos[event.video].name)));
for (const folder of folders) folders.add(folderOf(folder.slice(0, -1)));
offer(filters.elements.kind, data.events.map((event) => event.kind));
offer(filters.elements.folder, folders);
for (const label of document.querySelectorAll(".dated")) label.hidden = !data.events.some((event) => event.date);
for (const form of document.forms) form.onsubmit = (event) => event.preventDefault();
filters.oninput = showEvents;
byId("video-search").oninput = showVideos;
addEventListener("hashchange", route);
showEvents();
route();
