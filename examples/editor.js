// An editor that completes words, mends spelling and learns from its user, through the API alone.

// The personal model doesn't exist until the first line is learned.
const CHOICE = { mix: { default: 0.8, personal: 0.2 }, skip_missing: true, offsets: "utf-16" };
const [box, suggestions, mends, problem] = ["textarea", "#suggestions", "#mends", "#problem"]
  .map((name) => document.querySelector(name));
const learned = new Set();
let [asked, mayLeave] = [0, false];

async function call(route, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${location.hash.slice(1)}` };
  const reply = await fetch(`/api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  const { results = [], error = "" } = await reply.json();
  problem.textContent = error;
  return results;
}

/** Return a button that applies a suggestion or a spelling edit. Both have `start`, `end` and `new`. */
function button(edit, label) {
  const onclick = () => {
    box.focus();
    box.setSelectionRange(edit.start, edit.end);
    document.execCommand("insertText", false, edit.new); // unlike setting the value, this can be undone
  };
  return Object.assign(document.createElement("button"), { textContent: label, onclick });
}

async function update() {
  const own = ++asked; // a reply for an older text must be dropped
  const [text, caret] = [box.value, box.selectionEnd];
  for (const row of [suggestions, mends]) row.replaceChildren();
  const found = await call("suggest", { ...CHOICE, text, caret });
  if (own !== asked) return;
  suggestions.append(...found.map((each) => button(each, each.new.trim())));
  // Only the line with the caret is corrected, and not the word that is still being typed.
  const start = text.lastIndexOf("\n", caret - 1) + 1;
  const [{ edits } = { edits: [] }] = await call("correct", { ...CHOICE, texts: [text.slice(start).split("\n")[0]] });
  if (own !== asked) return;
  const placed = edits.map((each) => ({ ...each, start: start + each.start, end: start + each.end }));
  mends.append(...placed.filter((each) => each.end !== caret).map((each) => button(each, `${each.old} → ${each.new}`)));
}

box.addEventListener("keydown", (event) => {
  if (event.key === "Tab" && !event.shiftKey && !mayLeave) {
    event.preventDefault();
    suggestions.firstChild?.click();
  } else if (event.key === "Enter") {
    const line = box.value.slice(0, box.selectionStart).split("\n").pop();
    if (line.trim() && !learned.has(line)) call("add", { texts: [line], model: "personal" });
    learned.add(line);
  }
  mayLeave = event.key === "Escape";
});
box.addEventListener("keyup", (event) => /^(Arrow|Home|End)/.test(event.key) && update());
for (const event of ["input", "click"]) box.addEventListener(event, update);
update();
