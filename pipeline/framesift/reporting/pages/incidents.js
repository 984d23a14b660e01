// The filters, and the incidents as cards.
const filters = byId("filters");
const chosenFilters = () => Object.fromEntries(new FormData(filters));

function timeRange({ from, fromTime, to, toTime }) {
  return [from && `${from} ${fromTime || "00:00"}:00`, to && `${to} ${toTime ? `${toTime}:00` : "24:00:00"}`];
}

function filtered(incidents = data.incidents) {
  const { camera, kind, mark, outcome, score } = chosenFilters(), [since, until] = timeRange(chosenFilters());
  const untimed = incidents.filter((each) =>
    (!camera || each.camera === camera) && (!kind || each.kinds.includes(kind)) && (!mark || (each.mark ?? "unmarked") === mark) &&
    (!outcome || each.outcome === outcome) && each.score >= Number(score));
  const chosen = untimed.filter((each) => (!since || each.end >= since) && (!until || each.start < until));
  return { chosen, undated: since || until ? untimed.filter((each) => !each.start).length : 0 };
}

// To the hour, which is enough to tell a quiet night from a blind one.
function footageWithin(camera, since, until) {
  const days = Object.entries(data.coverage).filter(([name]) => !camera || name === camera).flatMap(([, each]) => Object.entries(each.days));
  return days.some(([day, hours]) => hours.some((seconds, hour) =>
    seconds && (!since || `${day} ${two(hour + 1)}:00:00` > since) && (!until || `${day} ${two(hour)}:00:00` < until)));
}

function describeFilter() {
  const { chosen, undated } = filtered(), [since, until] = timeRange(chosenFilters()), total = data.incidents.length;
  const blind = (since || until) && !footageWithin(chosenFilters().camera, since, until);
  const sentences = [
    chosen.length ? `${chosen.length.toLocaleString("en")} of ${counted(total, "incident")}, the most promising first.`
      : blind ? "There is no footage from that time, so nothing is known of what happened."
      : total ? "No incident matches these filters."
      : `No score reached the threshold of ${data.threshold}. Videos lists the footage by its peak.`,
    undated && `The dates leave out ${counted(undated, "undated incident")}.`,
    chosen.some((each) => each.start) && `Times are in ${data.zone}.`,
  ];
  byId("event-count").textContent = sentences.filter(Boolean).join(" ");
}

function when(incident) {
  if (!incident.start) return incident.parts[0][1];
  const [day, start] = incident.start.split(" "), [lastDay, end] = incident.end.split(" ");
  return `${weekday(day)} ${day} ${start} to ${lastDay === day ? end : incident.end}`;
}

function facts(incident) {
  return [
    html("div", { class: "line" }, html("b", {}, incident.camera, " ", tag(incident.mark), tag(incident.outcome)), html("span", { class: "score" }, incident.score.toFixed(2))),
    html("p", { class: "when" }, incident.start ? when(incident) : "Undated"),
    html("p", {}, incident.reason),
    incident.note && html("p", { class: "note" }, incident.note),
    ...incident.parts.map(([video, span]) => html("p", { class: "quiet small" }, videoLink(video), " ", html("span", { class: "span" }, span))),
  ];
}

function media(incident) {
  if (!incident) return [];
  if (data.token) {
    const picture = html("img", { class: "media", src: served(`incidents/${incident.id}/picture.jpg`), alt: "Review", loading: "lazy", onerror: () => picture.remove() });
    return [html("a", { href: address("review", { ...chosenFilters(), id: incident.id }) }, picture)];
  }
  return [
    incident.clip
      ? html("video", { class: "media", src: incident.clip, poster: incident.picture, controls: "", preload: "none", playsinline: "" })
      : incident.picture && html("img", { class: "media", src: incident.picture, alt: incident.kinds[0] ?? "", loading: "lazy" }),
    incident.clip && incident.excerpt && html("span", { class: "excerpt" }, `Excerpt: ${incident.excerpt}`),
    incident.heat && html("details", { class: "heat" }, html("summary", {}, "Heat map"),
      html("img", { src: incident.heat, alt: "Heat map of what matched the sentence", loading: "lazy" })),
  ];
}
const card = (incident, body) => html("article", { class: "card" }, ...media(incident), html("div", { class: "body" }, ...body));

function setFilters(values) {
  // Setting the field that is being typed in would move its caret.
  for (const field of filters.elements) if (field.value !== (values[field.name] ?? "")) field.value = values[field.name] ?? "";
  describeFilter();
  for (const link of document.querySelectorAll("nav a[href^='#events'], nav a[href^='#review']")) {
    link.href = address(link.hash.slice(1).split("?")[0], chosenFilters());
  }
}

pages.events = (values) => {
  setFilters(values);
  paged(byId("event-list"), byId("more-events"), filtered().chosen, 24, (each) => card(each, facts(each)));
};

pages.metrics = () => {
  const parts = (outcome) => data.incidents.filter((each) => each.outcome === outcome).map((each) => each.parts[0]);
  const lists = { hit: parts("hit"), miss: data.misses, "false alarm": parts("false alarm") };
  byId("outcomes").replaceChildren(...Object.entries(lists).map(([outcome, found]) =>
    html("details", { class: "panel" }, html("summary", {}, tag(outcome), ` ${found.length.toLocaleString("en")}`),
      html("ul", {}, ...found.map(([video, span]) => html("li", {}, videoLink(video), ` ${span}`))))));
};

function offer(select, values) {
  for (const value of [...new Set(values)].filter(Boolean).sort()) select.append(html("option", { value }, value));
  select.parentElement.hidden = select.length < 2;
}

offer(filters.elements.camera, Object.keys(data.coverage));
offer(filters.elements.kind, data.incidents.flatMap((each) => each.kinds));
offer(filters.elements.outcome, data.incidents.map((each) => each.outcome));
filters.elements.mark.parentElement.hidden = !data.token && !data.incidents.some((each) => each.mark);
for (const pair of document.querySelectorAll(".dated")) pair.hidden = !footageWithin();
byId("filter-box").open = matchMedia("(min-width: 40rem)").matches;
filters.oninput = () => {
  remember({ shown: null });
  setAddress({ ...chosenFilters(), id: null });
  pages[route().page](route().values);
};
