// Text from the file reaches the page only through append() and value, so it is never read as markup.
const byId = (id) => document.getElementById(id);
const [text, urls, agents] = ["text", "urls", "agents"].map(byId);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function lineLink(line) {
  const link = element("button", "", `line ${line}`);
  link.onclick = () => {
    const lines = text.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    text.focus();
    text.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
    text.scrollTop = (line - 3) * parseFloat(getComputedStyle(text).lineHeight);
  };
  return link;
}

const word = (allowed) => (allowed ? "allowed" : "disallowed");

function verdictRow({ allowed, url, agent, reason, rule, delay, usage }) {
  const why = rule ? [lineLink(rule.line), reason.replace(/^line \d+/, "")] : [reason];
  const asks = Object.entries(usage).map(([purpose, yes]) => `${purpose}=${yes ? "yes" : "no"}`);
  if (delay) asks.unshift(`${delay} s between requests`);
  if (allowed) why.push(element("small", "", asks.join(", ")));
  const cells = [[word(allowed)], [url], [agent], why];
  return element("tr", word(allowed), ...cells.map((cell) => element("td", "", ...cell)));
}

function findingItem({ level, line, problem, effect, fix, also }) {
  const notes = [`Effect: ${effect}`, `Fix: ${fix}`];
  if (also.length) notes.push(`Likewise on lines ${also.slice(0, 10).join(", ")}${also[10] ? ", …" : ""}`);
  const details = notes.map((note) => element("p", "", note));
  return element("li", level, element("b", "", level), ", ", lineLink(line), `: ${problem}`, ...details);
}

function mark([line, allow]) {
  const made = element("div", word(allow));
  made.style.setProperty("--line", line);
  return made;
}

function show({ verdicts = [], findings, problems }) {
  const deciding = new Map(verdicts.filter(({ rule }) => rule).map(({ rule }) => [rule.line, rule.allow]));
  byId("marks").replaceChildren(...[...deciding].map(mark));
  byId("verdicts").replaceChildren(...verdicts.map(verdictRow));
  byId("problems").replaceChildren(...problems.map((problem) => element("p", "", problem)));
  byId("findings").replaceChildren(...(findings ?? []).map(findingItem));
  if (findings?.length === 0) byId("findings").append(element("li", "", "No findings."));
}

// One request at a time, so that answers cannot arrive out of order, or pile up behind a large file.
let busy = false;
async function update() {
  byId("numbers").textContent = text.value.split("\n").map((_, index) => index + 1).join("\n");
  if (busy) return;
  busy = true;
  const boxes = () => JSON.stringify({ text: text.value, urls: urls.value, agents: agents.value });
  const body = boxes();
  try {
    const answer = await fetch("check", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    show(answer.ok ? await answer.json() : { problems: [`The text was not checked: ${answer.statusText}.`] });
  } catch {
    show({ problems: ["No answer. Is crawler robots serve still running, and the text under 8 MB?"] });
  }
  busy = false;
  if (boxes() !== body) update();
}

text.value = await (await fetch("start")).text();
text.onscroll = () => (byId("backdrop").style.translate = `0 ${-text.scrollTop}px`);
document.addEventListener("input", update);
update();
