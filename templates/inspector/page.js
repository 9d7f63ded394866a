"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const panes = all(".pane");
const statusBar = document.getElementById("status");
const advice = statusBar?.textContent;

const linesByPlace = new Map();
for (const line of all("[data-place]")) {
  if (!linesByPlace.has(line.dataset.place)) linesByPlace.set(line.dataset.place, []);
  linesByPlace.get(line.dataset.place).push(line);
}

let lit = [];
let held = null;

const panelOf = (line) => line.closest("[role=tabpanel]");
const tabOf = (panel) => document.getElementById(`tab-${panel.id}`);
const openPanel = (pane) => pane.querySelector("[role=tabpanel]:not([hidden])");
const otherPane = (element) => panes.find((pane) => !pane.contains(element));
const lineAt = (event) => event.target.closest("[data-place]") ?? lineBeside(event.target.closest(".counts"));
const lineBeside = (counts) => counts?.parentElement.querySelector(".line") ?? null;
const litIn = (panel) => lit.filter((line) => panel.contains(line));

function openTab(tab) {
  for (const other of tab.parentElement.children) {
    other.setAttribute("aria-selected", other === tab);
    other.tabIndex = other === tab ? 0 : -1;
    document.getElementById(other.getAttribute("aria-controls")).hidden = other !== tab;
  }
}

// Scrolls the panel alone, never the page, and only if none of the lines can be seen.
function reveal(lines) {
  if (!lines.length) return;
  const panel = panelOf(lines[0]);
  const top = (line) => line.getBoundingClientRect().top - panel.getBoundingClientRect().top;
  const underHeading = panel.querySelector(".listing h3, .headings")?.offsetHeight ?? 0;
  const withRemarks = (line) => line.closest(".row") ?? line;
  const isSeen = (line) => top(line) >= underHeading && top(line) + withRemarks(line).offsetHeight <= panel.clientHeight;
  if (!lines.some(isSeen)) panel.scrollTop += top(lines[0]) - panel.clientHeight / 3;
}

function describe() {
  if (!lit.length) return advice;
  const costs = all(":scope > .counts:not([hidden])", lit[0].parentElement).map((counts) => counts.title);
  return [becoming(), ...costs].join(" ");
}

function becoming() {
  const [source] = lit;
  const output = openPanel(panes[1]);
  const count = litIn(output).length;
  const subject = `Line ${source.dataset.number} of ${panelOf(source).dataset.title}`;
  if (output.querySelector(".refusal")) return `${subject}${count ? " is refused by" : " has no"} ${output.dataset.title}.`;
  return `${subject} became ${count || "no"} line${count === 1 ? "" : "s"} of ${output.dataset.title}.`;
}

// The first line of a place is its Sarek, since that pane comes first.
function light(line) {
  for (const each of lit) each.classList.remove("lit");
  lit = line ? linesByPlace.get(line.dataset.place) : [];
  for (const each of lit) each.classList.add("lit");
  if (line) {
    openTab(tabOf(panelOf(lit[0])));
    reveal(litIn(openPanel(otherPane(line))));
  }
  statusBar.textContent = describe();
}

function hold(line) {
  held?.classList.remove("held");
  held = line;
  held?.classList.add("held");
  light(held);
}

function choose(tab) {
  openTab(tab);
  reveal(litIn(openPanel(tab.closest(".pane"))));
  statusBar.textContent = describe();
}

// Brings the next run of lit lines in the other pane into view.
let shownRun = -1;
function showNextRun(panel) {
  const starts = litIn(openPanel(otherPane(panel))).filter((line) => !line.previousElementSibling?.matches(".lit"));
  shownRun = (shownRun + 1) % (starts.length || 1);
  reveal(starts.slice(shownRun, shownRun + 1));
}

function onTabKey(event) {
  const tabs = [...event.currentTarget.children];
  const at = tabs.indexOf(event.target);
  const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (next === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  tabs.at(next).focus();
  choose(tabs.at(next));
}

function onPanelKey(event) {
  const panel = event.currentTarget;
  if (event.target !== panel) return;
  if (event.key === "Enter") return showNextRun(panel);
  const lines = all("[data-place]", panel);
  const at = lines.indexOf(panel.contains(held) ? held : litIn(panel)[0]);
  const next = { ArrowUp: at - 1, ArrowDown: at + 1 }[event.key];
  // Past the first or last linked line, the key scrolls as usual.
  if (!lines[next]) return;
  event.preventDefault();
  hold(lines[next]);
  reveal([held]);
}

for (const list of all("[role=tablist]")) list.addEventListener("keydown", onTabKey);
for (const tab of all("[role=tab]")) tab.addEventListener("click", () => choose(tab));
for (const panel of all("[role=tabpanel]")) {
  panel.addEventListener("keydown", onPanelKey);
  panel.addEventListener("mouseover", (event) => held || light(lineAt(event)));
  panel.addEventListener("mouseleave", () => held || light(null));
  panel.addEventListener("click", (event) => {
    if (!event.target.closest("a, button")) hold(lineAt(event) === held ? null : lineAt(event));
  });
}
document.addEventListener("keydown", (event) => event.key === "Escape" && held && hold(null));

// The page has the counts of every part of a run, and shows those of one.
const partChoice = document.getElementById("part");
function showPart(index) {
  if (!partChoice) return;
  partChoice.selectedIndex = index;
  for (const each of all("[data-part]")) each.hidden = Number(each.dataset.part) !== index;
  statusBar.textContent = describe();
}
partChoice?.addEventListener("change", () => showPart(partChoice.selectedIndex));
showPart(0);

function goTo(place) {
  hold(linesByPlace.get(place)[0]);
  reveal([held]);
}

for (const link of all("[data-goto], [data-choose]")) {
  link.addEventListener("click", () => {
    if (link.closest("#profile")) showPart(Number(link.dataset.choose ?? 0));
    if (link.dataset.goto) goTo(link.dataset.goto);
    document.querySelector(".code").scrollIntoView({ block: "nearest" });
    openPanel(panes[0]).focus({ preventScroll: true });
  });
}

const outputButton = document.getElementById("show-output");
function showOutput(isShown) {
  outputButton?.setAttribute("aria-pressed", isShown);
  if (outputButton) panes[1].hidden = !isShown;
}
outputButton?.addEventListener("click", () => showOutput(panes[1].hidden));

// A page opens at its fault, or else at the hottest line of its run.
const opening = document.querySelector(".row:has(.problem.error) .line") ?? document.querySelector(".row:has(.hottest) .line");
if (opening) {
  openTab(tabOf(panelOf(opening)));
  reveal([opening]);
}

const themeButton = document.getElementById("theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const chosen = document.documentElement.dataset;
const isDark = () => (chosen.theme ? chosen.theme === "dark" : systemIsDark.matches);
const showTheme = () => themeButton.setAttribute("aria-pressed", isDark());
themeButton.addEventListener("click", () => {
  chosen.theme = isDark() ? "light" : "dark";
  showTheme();
});
systemIsDark.addEventListener("change", showTheme);
showTheme();
