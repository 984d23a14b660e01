// Working through incidents by keyboard. The queue holds incidents, or the moments that a search found.
const QUEUE_WINDOW = 100;
const player = byId("player"), noteField = byId("note"), undoable = [];
const incidentsById = new Map(data.incidents.map((each) => [each.id, each]));
let queue = [], current = null, aside = null;  // `aside` names a queue that is not the filters' own.
let acting = Promise.resolve();

function notify(text) {
  byId("notice").textContent = text ?? "";
  byId("notice").hidden = !text;
}

async function ask(path, values, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const answer = await fetch(served(path, values), sent).catch(() => { throw new Error("The server does not answer, so nothing was saved. Start `framesift review` again."); });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

const footageOf = (item) => (item.id ? [`incidents/${item.id}/play.mp4`] : ["moment.mp4", { video: item.video, seconds: item.seconds }]);

function play() {
  notify();
  player.src = served(...footageOf(current));
  player.play().catch(() => {});  // A load that replaces it, or an error, rejects this. `onerror` reports the errors.
}
player.onerror = () => player.getAttribute("src") && ask(...footageOf(current)).then(() => "This browser cannot play it.", (error) => error.message).then(notify);

function row(item) {
  const time = item.id ? item.start ?? item.parts[0][1] : item.time ?? offset(item.seconds);
  return html("li", { class: item.mark, "aria-current": item === current ? "true" : null, onclick: () => show(item) },
    html("div", { class: "line" }, html("b", {}, item.camera, " ", tag(item.mark)), html("span", { class: "score" }, item.score.toFixed(2))),
    html("div", { class: "quiet small" }, [time, item.id ? item.kinds[0] : item.video].filter(Boolean).join(" · ")));
}

function drawQueue() {
  const left = queue.filter((each) => !each.mark).length, first = Math.max(0, queue.indexOf(current) - QUEUE_WINDOW / 2);
  byId("queue-title").textContent = aside ? `${aside}. Esc goes back.` : left ? `${left.toLocaleString("en")} left to review` : queue.length ? "All of these are reviewed." : "";
  byId("queue").replaceChildren(...queue.slice(first, first + QUEUE_WINDOW).map(row));
  const shown = byId("queue").querySelector("[aria-current]");
  if (shown) byId("queue").scrollTop = shown.offsetTop - byId("queue").clientHeight / 2;
  describeFilter();
}

function show(item) {
  const changed = item !== current || !player.getAttribute("src");
  current = item;
  byId("stage").hidden = !item;
  drawQueue();
  if (!item) return stopPlaying();
  if (!aside) setAddress({ id: item.id });
  byId("facts").replaceChildren(...(item.id ? facts(item) : [html("p", {}, html("b", {}, item.camera), ` ${item.time ?? ""}`), html("p", { class: "quiet small" }, videoLink(item.video), ` ${offset(item.seconds)}`)]).filter(Boolean));
  for (const key of "cdme") document.querySelector(`[data-key=${key}]`).disabled = !item.id;
  noteField.value = item.note ?? "";
  noteField.disabled = !item.id;
  if (changed) play();
}

function stopPlaying() {
  player.removeAttribute("src");
  player.load();
}

async function save(incident, mark, note) {
  const saved = await (await ask(`incidents/${incident.id}/mark`, {}, { mark: mark ?? "unmarked", note })).json();
  Object.assign(incident, { mark: saved.mark, note: saved.note });
  data.incidents = saved.order.map((id) => incidentsById.get(id)).filter(Boolean);
  if (!aside) queue = filtered().chosen;
}

// Incidents that were passed over stay behind, so that a verdict does not bring them straight back.
const passed = new Set();

async function judge(mark) {
  if (!current?.id) return;
  const incident = current, before = [incident, incident.mark, incident.note ?? ""];
  await save(incident, mark, noteField.value);
  undoable.push(before);
  const open = queue.filter((each) => !each.mark);
  show(open.find((each) => !passed.has(each)) ?? open[0] ?? incident);
}

function step(by) {
  const next = queue[queue.indexOf(current) + by];
  if (next && by > 0) passed.add(current);
  if (next) show(next);
}

function turnAside(title, items) {
  [aside, queue] = [title, items];
  show(queue[0]);
}

const actions = {
  c: () => judge("confirmed"),
  d: () => judge("dismissed"),
  async u() {
    if (!undoable.length) return;
    await save(...undoable.at(-1));
    show(undoable.pop()[0]);
  },
  j: () => step(1),
  k: () => step(-1),
  r: () => current && play(),
  " ": () => { player.paused ? player.play().catch(() => {}) : player.pause(); },
  async m() {
    if (!current?.id) return;
    const ids = await (await ask(`incidents/${current.id}/like`)).json();
    turnAside("Most like that incident", filtered(ids.map((id) => incidentsById.get(id)).filter(Boolean)).chosen);
  },
  async e() {
    if (!current?.id) return;
    const answer = await ask(`incidents/${current.id}/clip.mp4`), file = URL.createObjectURL(await answer.blob());
    html("a", { href: file, download: answer.headers.get("Content-Disposition").split("filename=")[1] }).click();
    setTimeout(() => URL.revokeObjectURL(file), 60e3);
  },
  async search() {
    const [since, until] = timeRange(chosenFilters()), text = byId("search").value;
    byId("queue-title").textContent = "Searching…";
    const hits = await (await ask("search", { text, camera: chosenFilters().camera, since, until: until.replace(" 24:00:00", "") })).json();
    turnAside(hits.length ? `Most like “${text}”` : "There is no footage within these filters", hits);
  },
  escape: () => pages.review(route().values),
};
Object.assign(actions, { arrowdown: actions.j, n: actions.j, arrowup: actions.k, p: actions.k, z: actions.u });

// One at a time, so that a fast second key is about the incident that the first one leads to.
function act(name) {
  acting = acting.then(actions[name]).catch((error) => { drawQueue(); notify(error.message); });
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), field = { t: noteField, "/": byId("search") }[key];
  if (byId("review").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) return key === "escape" && event.target.blur();
  if (key === " " && event.target.matches("button, summary, video")) return;
  if (!field && !Object.hasOwn(actions, key)) return;
  event.preventDefault();
  if (field) field.focus();
  else if (!event.repeat || "jk".includes(key) || key.startsWith("arrow")) act(key);
});
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => act(button.dataset.key);
byId("search-form").addEventListener("submit", () => { byId("search").blur(); act("search"); });
byId("note-form").addEventListener("submit", () => noteField.blur());
noteField.onchange = () => {
  const [incident, note] = [current, noteField.value];
  if (incident.mark) acting = acting.then(() => save(incident, incident.mark, note)).then(() => show(current), (error) => notify(error.message));
};

pages.review = (values) => {
  setFilters(values);
  [aside, queue] = [null, filtered().chosen];
  show(queue.find((each) => each.id === values.id) ?? queue[0]);
};
