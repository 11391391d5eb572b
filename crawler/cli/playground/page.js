// Text from the file reaches the page only through append() and value, so it is never markup.
import { Original, encode, hasStrayBytes } from "./file.js";

const MOST_POSTED = 513_000; // characters: a little more than the bytes of a file that count
const MOST_LINKS = 20; // that a finding shows at first
const LEVELS = ["error", "warning", "note"];

const byId = (id) => document.getElementById(id);
const boxes = ["text", "urls", "agents"].map(byId);
const [text, urls, agents] = boxes;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function fill(id, children) {
  const all = new DocumentFragment();
  for (const child of children) all.append(child);
  byId(id).replaceChildren(all);
}

// Going to a line

function followScroll() {
  byId("backdrop").style.translate = `0 ${-text.scrollTop}px`;
}

function goTo(line) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  text.setSelectionRange(start, start + (lines[line - 1] ?? "").length, "backward");
  text.focus({ preventScroll: true });

  // First the line within the box, then the box within the window.
  const style = getComputedStyle(text);
  const row = parseFloat(style.lineHeight);
  const offset = parseFloat(style.paddingTop) + (line - 1) * row;
  text.scrollTo(0, offset - text.clientHeight / 3);
  followScroll();
  const top = text.getBoundingClientRect().top + offset - text.scrollTop;
  if (top < row || top > innerHeight - 2 * row) scrollBy(0, top - innerHeight / 3);
}

function lineLink(line, label) {
  const link = element("button", "link", label);
  link.ariaLabel = `line ${line}`;
  link.onclick = () => goTo(line);
  return link;
}

// A sentence in which each "line 7" is a link.
function linked(sentence) {
  const parts = sentence.split(/\b([Ll]ine \d+)/);
  return parts.map((part, place) => (place % 2 ? lineLink(Number(part.slice(5)), part) : part));
}

// Verdicts and findings

const word = (allowed) => (allowed ? "allowed" : "disallowed");

function verdictRow({ allowed, url, agent, reason, delay, usage }) {
  const why = linked(reason);
  const asks = Object.entries(usage).map(([purpose, yes]) => `${purpose}=${yes ? "yes" : "no"}`);
  if (delay) asks.unshift(`${delay} s between requests`);
  if (allowed) why.push(element("small", "", asks.join(", ")));
  const cells = [[word(allowed)], [url], [agent], why];
  return element("tr", word(allowed), ...cells.map((cell) => element("td", "", ...cell)));
}

function likewise(lines, most = MOST_LINKS) {
  const made = element("p", "", `Likewise on line${lines.length > 1 ? "s" : ""} `);
  for (const [place, line] of lines.slice(0, most).entries()) {
    made.append(place ? ", " : "", lineLink(line, line));
  }
  if (lines.length > most) {
    const more = element("button", "link", `${lines.length - most} more`);
    more.onclick = () => made.replaceWith(likewise(lines, lines.length));
    made.append(" and ", more);
  }
  return made;
}

function findingItem({ level, line, problem, effect, fix, also, missing }) {
  const item = element("li", level, element("b", "", level), ", ");
  item.append(...linked(`line ${line}: ${problem}`));
  item.append(element("p", "", ...linked(`Effect: ${effect}`)));
  item.append(element("p", "", ...linked(`Fix: ${fix}`)));
  if (missing.length) item.append(element("pre", "", missing.join("\n")));
  if (also.length) item.append(likewise(also));
  return item;
}

function mark(line, className) {
  const made = element("div", className);
  made.style.setProperty("--line", line);
  return made;
}

function marks(verdicts, findings) {
  const deciding = new Map();
  for (const { rule } of verdicts) if (rule) deciding.set(rule.line, word(rule.allow));
  const worst = new Map();
  for (const level of LEVELS.toReversed()) {
    for (const finding of findings.filter((each) => each.level === level)) {
      for (const line of [finding.line, ...finding.also]) worst.set(line, `finding ${level}`);
    }
  }
  return [...deciding, ...worst].map(([line, className]) => mark(line, className));
}

// With no `findings`, the text was not checked.
function show({ verdicts = [], findings, problems }) {
  fill("marks", marks(verdicts, findings ?? []));
  fill("verdicts", verdicts.map(verdictRow));
  fill("problems", problems.map((problem) => element("p", "", problem)));
  fill("findings", (findings ?? []).map(findingItem));
  if (findings?.length === 0) byId("findings").append(element("li", "", "No findings."));
}

// The file, and keeping it

const about = await (await fetch("about")).json();
const original = new Original(new Uint8Array(await (await fetch("start")).arrayBuffer()));
const file = () => original.edited(text.value);
const say = (message) => (byId("status").textContent = message);

function keep() {
  try {
    sessionStorage.setItem(about.digest, JSON.stringify(boxes.map((box) => box.value)));
  } catch {
    say("This tab cannot keep the text, so download it before you reload.");
  }
}

function restore() {
  text.value = original.shown;
  try {
    const kept = JSON.parse(sessionStorage.getItem(about.digest)) ?? [];
    for (const [place, value] of kept.entries()) boxes[place].value = value;
  } catch {
    // The browser forbids storage, which keep() will say at the first edit.
  }
  if (text.value !== original.shown) say("Your edits were kept.");
}

async function copy() {
  try {
    await navigator.clipboard.writeText(text.value);
    say(hasStrayBytes(text.value) ? "Copied, but only Download keeps non-UTF-8 bytes." : "Copied.");
  } catch {
    text.select();
    say("The browser would not copy. The text is selected for you.");
  }
}

function download() {
  const href = URL.createObjectURL(encode(file()));
  Object.assign(document.createElement("a"), { href, download: "robots.txt" }).click();
  URL.revokeObjectURL(href);
}

function revert() {
  if (!confirm("Drop your edits, and go back to the file as it was opened?")) return;
  text.value = original.shown;
  changed();
}

// Asking the server

const question = () =>
  JSON.stringify({ text: file().slice(0, MOST_POSTED), urls: urls.value, agents: agents.value });

// One request at a time, so that answers cannot come out of order, or pile up behind a large file.
let busy = false;
async function update() {
  const numbers = text.value.split("\n").map((_, index) => index + 1);
  byId("numbers").textContent = numbers.join("\n");
  byId("revert").disabled = text.value === original.shown;
  if (busy) return;
  busy = true;
  const body = question();
  try {
    const headers = { "Content-Type": "application/json" };
    const answer = await fetch("check", { method: "POST", headers, body });
    if (answer.ok) show(await answer.json());
    else show({ problems: [`The text was not checked: ${answer.statusText}.`] });
  } catch {
    show({ problems: ["No answer. Is crawler robots serve still running?"] });
  }
  busy = false;
  if (question() !== body) update();
}

function changed() {
  say("");
  keep();
  update();
}

byId("notice").textContent = about.notice;
byId("copy").onclick = copy;
byId("download").onclick = download;
byId("revert").onclick = revert;
text.onscroll = followScroll;
document.addEventListener("input", changed);
restore();
text.readOnly = false;
update();
