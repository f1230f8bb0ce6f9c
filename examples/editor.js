// An editor that completes words, mends spelling and learns from its user, through the API alone.

// The personal model doesn't exist until the first line is learned.
const CHOICE = { mix: { default: 0.8, personal: 0.2 }, skip_missing: true, offsets: "utf-16" };
const RETRY_MS = 2000;
const [box, suggestions, mends, problem, unsaved] = ["textarea", "#suggestions", "#mends", "#problem", "#unsaved"]
  .map((name) => document.querySelector(name));
const waiting = JSON.parse(sessionStorage.waiting ?? "[]"); // the lines that are still to be learned
let [asked, mayLeave, isComposing, isEdited, isSending] = [0, false, false, false, false];

/** Take the token out of the address, where it could be copied or bookmarked. */
function takeToken() {
  if (location.hash) sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}

/** Return a route's results, or throw an error that has the reply's `status` if there was one. */
async function call(route, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.token}` };
  const reply = await fetch(`/api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  const { results, error } = await reply.json();
  if (!results) throw Object.assign(new Error(error), { status: reply.status });
  return results;
}

const causeOf = (error) => (error.status ? error.message : "the server can't be reached");

/** Send the waiting lines in turn, and keep trying while that fails. Each has a name, so it counts once. */
async function learn() {
  sessionStorage.waiting = JSON.stringify(waiting);
  if (isSending) return;
  for (isSending = true; waiting.length; sessionStorage.waiting = JSON.stringify(waiting)) {
    try {
      await call("add", { ...waiting[0], model: "personal" });
      waiting.shift();
      unsaved.textContent = "";
    } catch (error) {
      const isHopeless = [400, 413].includes(error.status);
      unsaved.textContent = isHopeless
        ? `“${waiting.shift().texts}” was not learned: ${causeOf(error)}.`
        : `${waiting.length} line(s) not learned yet: ${causeOf(error)}. Trying again…`;
      if (!isHopeless) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  isSending = false;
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

function update() {
  const own = ++asked; // a reply for an older text must be dropped
  offer(own).then(() => "", (error) => `No suggestions: ${causeOf(error)}.`)
    .then((message) => { if (own === asked) problem.textContent = message; });
}

async function offer(own) {
  const [text, caret] = [box.value, box.selectionEnd];
  for (const row of [suggestions, mends]) row.replaceChildren();
  const found = await call("suggest", { ...CHOICE, text, caret });
  if (own !== asked) return;
  suggestions.append(...found.map((each) => button(each, each.new.trim())));
  // Only the line with the caret is corrected, and not the word that is still being typed.
  const start = text.lastIndexOf("\n", caret - 1) + 1;
  const [{ edits }] = await call("correct", { ...CHOICE, texts: [text.slice(start).split("\n")[0]] });
  if (own !== asked) return;
  const placed = edits.map((each) => ({ ...each, start: start + each.start, end: start + each.end }));
  mends.append(...placed.filter((each) => each.end !== caret).map((each) => button(each, `${each.old} → ${each.new}`)));
}

box.addEventListener("keydown", (event) => {
  isComposing = event.isComposing || (event.keyCode === 229 && event.key === "Enter"); // the latter in Safari
  if (event.key === "Tab" && !event.shiftKey && !mayLeave && !isComposing) {
    event.preventDefault();
    suggestions.firstChild?.click();
  }
  mayLeave = event.key === "Escape";
});
// A line is learned when it has just been written and Enter comes at its end. Elsewhere, Enter only splits it.
box.addEventListener("input", ({ inputType }) => {
  const isBreak = inputType === "insertLineBreak";
  const [before, after] = [box.value.slice(0, box.selectionEnd), box.value.slice(box.selectionEnd)];
  const line = before.split("\n").at(-2) ?? "";
  if (isBreak && isEdited && !isComposing && line.trim() && !after.split("\n")[0].trim()) {
    waiting.push({ texts: [line], name: `editor/${crypto.getRandomValues(new BigUint64Array(1))}` });
    learn();
    isEdited = false;
  }
  if (!isBreak && !inputType?.startsWith("delete")) isEdited = true;
  update();
});
box.addEventListener("keyup", (event) => /^(Arrow|Home|End)/.test(event.key) && update());
box.addEventListener("click", update);
addEventListener("hashchange", takeToken);
takeToken();
update();
learn();
