// The list of videos, and one video's page.
const loadVideos = async () => (await load("videos/list")).map(([name, camera, start, length, events, peak, file]) => ({ name, camera, start, length, events, peak, file }));

pages.videos = async ({ text = "" }) => {
  if (byId("video-search").value !== text) byId("video-search").value = text;
  const all = await loadVideos();
  const chosen = all.filter((video) => video.name.toLowerCase().includes(text.toLowerCase())).sort((a, b) => b.peak - a.peak);
  byId("video-count").textContent = chosen.length ? `${chosen.length.toLocaleString("en")} of ${counted(all.length, "video")}, the highest first.` : "No video's name contains that.";
  const cell = (content, name) => html("td", { class: name }, content);
  paged(byId("video-list"), byId("more-videos"), chosen, 100, (video) => html("tr", {},
    cell(videoLink(video.name)), cell(video.camera, "wide"), cell(video.start ?? "undated", "wide"), cell(video.length), cell(String(video.events)), cell(video.peak?.toFixed(2))));
};

byId("video-search").oninput = ({ target }) => {
  remember({ shown: null });
  setAddress({ text: target.value });
  pages.videos(route().values);
};

pages.video = async (values) => {
  const heading = html("h2", {}, values.name);
  byId("video").replaceChildren(heading);
  const video = (await loadVideos()).find((each) => each.name === values.name);
  const details = video && (await load(`videos/${video.file}`))[video.name];
  if (!heading.isConnected) return;  // Another video was opened meanwhile.
  if (!details) return heading.after(html("p", {}, "There are no readable scores for this video."));
  const incidents = new Map(data.incidents.flatMap((each) => each.parts.filter(([name]) => name === video.name).map((part) => [part[2], each])));
  const nearest = (side, sentences) => sentences.length && html("p", { class: "quiet small" }, `Nearest ${side}: ${sentences.join("; ")}`);
  const { figure, zoom } = timeline(details, values), list = html("div", { class: "cards" }), more = html("button", {}, "Show more");
  const summary = [video.camera, video.start ?? "undated", `${video.length} long`, counted(video.events, "event")].join(" · ");
  heading.after(html("p", { class: "quiet" }, summary), figure, list, more);
  paged(list, more, details.events, 24, (event) => card(incidents.get(event.start_frame), [
    html("div", { class: "line" }, html("b", {}, html("span", { class: "span" }, event.span), " ", tag(event.outcome)), html("span", { class: "score" }, event.score.toFixed(2))),
    html("p", {}, event.reason),
    event.setting && html("p", { class: "quiet small" }, `Setting: ${event.setting}`),
    nearest("anomalous", event.anomalous_sentences), nearest("normal", event.normal_sentences),
    html("button", { onclick: () => { zoom(2 * event.from - event.to, 2 * event.to - event.from); figure.scrollIntoView({ block: "nearest" }); } }, "Zoom to it"),
  ]));
};
