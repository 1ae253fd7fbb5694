// The pages work without this script. It adds chart tips, and fits them into Airflow's frame.

// A chart shows the tip nearest to the pointer or a finger. The arrow keys step through them.
function showTip(plot, band) {
  const tip = plot.querySelector("output");
  plot.querySelector(".current")?.classList.remove("current");
  tip.textContent = band?.dataset.tip ?? "";
  if (!band) return;
  band.classList.add("current");
  const middle = parseFloat(band.getAttribute("x")) + band.getAttribute("width") / 2;
  tip.className = middle < 50 ? "right" : "left";
}

addEventListener("DOMContentLoaded", () => {
  for (const plot of document.querySelectorAll(".plot[tabindex]")) {
    const bands = [...plot.querySelectorAll("[data-tip]")];
    const point = ({ clientX }) =>
      showTip(plot, bands.find((band) => band.getBoundingClientRect().right > clientX) ?? bands.at(-1));
    plot.onpointermove = plot.onpointerdown = point;
    plot.onpointerleave = (event) => event.pointerType === "mouse" && showTip(plot);
    plot.onfocus = () => showTip(plot, plot.querySelector(".current") ?? bands.at(-1));
    plot.onblur = () => showTip(plot);
    plot.onkeydown = (event) => {
      const at = bands.indexOf(plot.querySelector(".current"));
      const last = bands.length - 1;
      const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
      if (event.key === "Escape") showTip(plot);
      if (next === undefined) return;
      event.preventDefault();
      showTip(plot, bands[Math.min(Math.max(next, 0), last)]);
    };
  }
});

// Inside Airflow, prefers-color-scheme ignores the theme chosen there, so copy it from the host page.
function followTheme(host) {
  const follow = () => {
    document.documentElement.dataset.theme = host.classList.contains("dark") ? "dark" : "light";
  };
  follow();
  new MutationObserver(follow).observe(host, { attributeFilter: ["class"] });
}

// Airflow's address names only a DAG's or a run's tab. With the frame's place added to it, a reload
// comes back to that place.
function keepPlace(frame, root) {
  const place = () => (location.pathname + location.search + location.hash).slice(root.length);
  const saved = new URLSearchParams(parent.location.hash.slice(1)).get("page");
  const fresh = frame.dataset.opened !== frame.src;
  frame.dataset.opened = frame.src;
  if (fresh && saved && saved !== place()) {
    const target = new URL(root + saved, location.href);
    if (target.pathname.startsWith(root)) return location.replace(target);
  }
  const save = () => {
    const hash = location.href === frame.src ? "" : "#" + new URLSearchParams({ page: place() });
    const { pathname, search } = parent.location;
    parent.history.replaceState(parent.history.state, "", pathname + search + hash);
  };
  if (!fresh) save();
  addEventListener("hashchange", save);
}

// Airflow leaves the frame where it is when the link that opened it is clicked again.
function restartOnClick(host, linkPath, start) {
  const restart = (event) => event.target.closest("a")?.pathname === linkPath && location.assign(start);
  host.addEventListener("click", restart);
  addEventListener("pagehide", () => host.removeEventListener("click", restart));
}

// A link to one of Airflow's own pages belongs in the whole window, so the host page opens it.
function openInHost(event) {
  const link = event.target.closest("a[target=_top]");
  if (!link) return;
  event.preventDefault();
  const own = parent.document.createElement("a");
  own.href = link.href;
  if ("signIn" in link.dataset) own.search = new URLSearchParams({ next: parent.location.href });
  own.click();
}

if (window.frameElement && "root" in document.documentElement.dataset) {
  const root = document.documentElement.dataset.root + "/";
  // Under the side bar's link, Airflow keeps the frame's place by itself.
  const sideBar = parent.location.pathname.match(/^.*\/plugin\/nbpipeline(?=\/|$)/)?.[0];
  followTheme(parent.document.documentElement);
  if (!sideBar) keepPlace(frameElement, root);
  restartOnClick(parent.document, sideBar ?? parent.location.pathname, sideBar ? root : frameElement.src);
  addEventListener("click", openInHost);
}
