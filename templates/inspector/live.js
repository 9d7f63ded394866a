// A page from a file cannot read other files, but it can load a script. The watcher keeps one beside the page, which
// calls `watcherSays`, and deletes it as it stops. If it is killed, its count of beats stands still.
const POLL_MS = 250;
const SILENCE_MS = 8000;
const WATCHER_STATES = { watching: "Watching", updating: "Updating…", stopped: "The watcher has stopped" };

const live = document.getElementById("live").dataset;
const watcher = document.getElementById("watcher");
const carried = history.state ?? {};
let beat = { number: null, heardAt: performance.now() };

function showWatcher(state) {
  if (watcher.dataset.state === state) return;
  watcher.dataset.state = state;
  watcher.textContent = WATCHER_STATES[state];
}

function watcherSays(version, isUpdating, number) {
  if (number !== beat.number) beat = { number, heardAt: performance.now() };
  if (performance.now() - beat.heardAt > SILENCE_MS) return showWatcher("stopped");
  showWatcher(isUpdating ? "updating" : "watching");
  // If a reload did not bring the version that it was for, another would not either, until an undo brings that back.
  if (version === live.version) {
    delete carried.reloadedFor;
  } else if (version !== carried.reloadedFor) {
    carried.reloadedFor = version;
    history.replaceState({ view: currentView(), reloadedFor: version }, "");
    location.reload();
  }
}

function poll() {
  const script = document.createElement("script");
  const pollAgain = (delay) => {
    script.remove();
    setTimeout(poll, delay);
  };
  script.src = `${live.script}?${Date.now()}`;
  script.onload = () => pollAgain(POLL_MS);
  script.onerror = () => {
    showWatcher("stopped");
    pollAgain(4 * POLL_MS);
  };
  document.head.append(script);
}

// Files, targets and kernels are known by name, since an edit can renumber them.
const keyOf = (panel) => `${panel.parentElement.id} ${panel.dataset.title}`;
const panels = new Map(all("[role=tabpanel]").map((panel) => [keyOf(panel), panel]));
const folds = new Map(all(".plan details").map((fold) => [fold.closest(".plan").querySelector("h3").textContent, fold]));

// What is hidden has no scroll position.
function whileShown(action) {
  const hidden = all(".pane[hidden], [role=tabpanel][hidden]");
  for (const each of hidden) each.hidden = false;
  const result = action();
  for (const each of hidden) each.hidden = true;
  return result;
}

// A choice that this version of the page cannot show, such as a kernel while a run is unfinished, is kept for the next.
function currentView() {
  const scrolls = whileShown(() => [...panels].map(([key, panel]) => [key, panel.scrollTop]));
  return {
    ...carried.view,
    ...(partChoice && { part: partChoice.value }),
    ...(outputButton && { showsOutput: !panes[1].hidden }),
    theme: chosen.theme,
    tabs: panes.map((pane) => keyOf(openPanel(pane))),
    scrolls: Object.fromEntries(scrolls),
    folds: Object.fromEntries([...folds].map(([key, fold]) => [key, fold.open])),
    held: held && [keyOf(panelOf(lit[0])), lit[0].dataset.number],
    focus: document.activeElement.id,
  };
}

// The browser itself restores the scroll position of the whole page.
function restore(view) {
  if (view.theme) chosen.theme = view.theme;
  showTheme();
  showPart(Math.max(0, all("#part option").findIndex((option) => option.value === view.part)));
  showOutput(view.showsOutput ?? true);
  for (const [key, fold] of folds) fold.open = view.folds[key] ?? fold.open;
  const line = view.held && panels.get(view.held[0])?.querySelector(`[data-number="${view.held[1]}"][data-place]`);
  if (line) hold(line);
  for (const key of view.tabs) if (panels.has(key)) choose(tabOf(panels.get(key)));
  whileShown(() => panels.forEach((panel, key) => (panel.scrollTop = view.scrolls[key] ?? panel.scrollTop)));
  if (view.focus) document.getElementById(view.focus)?.focus({ preventScroll: true });
}

if (carried.view) restore(carried.view);
history.replaceState(null, "");
poll();
