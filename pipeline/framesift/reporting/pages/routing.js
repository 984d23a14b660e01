// The address says which page shows, and with what. The history entry holds the scroll position and the focus.
const focusable = () => [...document.querySelectorAll("main a, main button, main input, main select")].filter((each) => each.offsetParent);
let restoring = false, saving;

async function showPage() {
  const state = history.state ?? {};
  if (!Object.hasOwn(pages, route().page) || !byId(route().page)) history.replaceState(state, "", address(firstPage));
  const { page, values } = route();
  restoring = true;
  for (const video of document.querySelectorAll("video")) video.pause();
  for (const part of document.querySelectorAll("[data-pages]")) part.hidden = !part.dataset.pages.split(" ").includes(page);
  for (const link of document.querySelectorAll("nav a")) link.toggleAttribute("aria-current", link.hash.split("?")[0] === `#${page}`);
  if (data.token && page !== "review") stopPlaying();
  await pages[page](values);
  if (page !== "review") focusable()[state.focus]?.focus({ preventScroll: true });
  scrollTo(0, state.scroll ?? 0);
  restoring = false;
}

function savePlace() {
  clearTimeout(saving);
  if (!restoring) remember({ scroll: scrollY, focus: focusable().indexOf(document.activeElement) });
}

pages.failures = pages.training = () => {};
history.scrollRestoration = "manual";
addEventListener("scroll", () => { clearTimeout(saving); saving = setTimeout(savePlace, 150); });
addEventListener("click", savePlace, true);
addEventListener("focusin", savePlace);
addEventListener("beforeunload", savePlace);
addEventListener("hashchange", showPage);
addEventListener("submit", (event) => event.preventDefault());
// A clip stops when another starts, and when it is scrolled out of sight.
const sight = new IntersectionObserver((entries) => entries.forEach((each) => each.isIntersecting || each.target.pause()));
addEventListener("play", ({ target }) => {
  for (const video of document.querySelectorAll("video")) if (video !== target) video.pause();
  if (target.matches(".media")) sight.observe(target);
}, true);
showPage();
