// Adding files and folders, and reporting what became of each file.

import { ModelChoice } from "./adding.js";
import { write } from "./api.js";
import { button, counted, el, field, form, note, number, problem, select, status, warning } from "./dom.js";
import { forThePage, optionsIn } from "./messages.js";
import { Pages, Panel, pagesOf, progressOf } from "./panels.js";

const BATCH_BYTES = 64e6; // small files share a request, up to this size
const PART_BYTES = 2000; // what a file's name and headers may add to a request
const BESIDE_BYTES = 90e3; // within the server's limit on options
const ENCODINGS = ["cp1252", "utf-16", "cp1250", "cp1251", "cp1256", "gb18030", "big5", "shift_jis", "euc-kr", "utf-8"];
const OUTCOMES = {
  refused: "refused", unknown: "not known", skipped: "skipped", empty: "with no text to add", added: "added", updated: "replaced",
  duplicate: "already there under another name", unchanged: "already there",
};

const sizeText = (bytes) => (bytes >= 2 ** 30 ? `${number(bytes / 2 ** 30)} GB` : bytes >= 2 ** 20 ? `${number(bytes / 2 ** 20)} MB` : `${number(bytes / 1024)} KB`);

/** Return the name for another file that has this one: "notes (2).txt" after "notes.txt", and so on. */
const nextName = (name) =>
  name.replace(/^((?:.*\/)?.[^.]*?)(?: \((\d{1,9})\))?(?=\.|$)/s, (_, stem, n) => `${stem} (${Number(n ?? 1) + 1})`);

/** Number the files whose names an earlier one has. A browser doesn't tell which folders chosen files are in. */
function nameApart(files) {
  const [taken, latest] = [new Set(files.map(({ name }) => name)), new Map()];
  for (const row of files) {
    const given = row.name;
    if (latest.has(given)) for (row.name = latest.get(given); taken.has(row.name);) row.name = nextName(row.name);
    taken.add(row.name);
    latest.set(given, row.name);
  }
}

/** Return the names by which the server knows a data set's card in a request without its tables. One shard stands for all. */
function namesBeside(files) {
  const kinds = new Map(files.map(({ name }) => [name.replace(/\d+(?=[^/]*$)/g, "0"), name]));
  const names = [...kinds.values()].filter((name) => name.includes("/")).join("\r\n");
  return new Blob([names]).size <= BESIDE_BYTES ? names : "";
}

/** Return each file of a drop, with those in its folders, as {name, file}. One that can't be opened has a `reason`. */
export async function filesIn(transfer) {
  const settled = (method) => new Promise(method);
  async function under(entry) {
    const name = entry.fullPath.slice(1);
    try {
      if (entry.isFile) return [{ name, file: await settled(entry.file.bind(entry)) }];
      const [reader, found] = [entry.createReader(), []];
      for (let some; (some = await settled(reader.readEntries.bind(reader))).length;) found.push(...some);
      return (await Promise.all(found.map(under))).flat();
    } catch {
      return [{ name, outcome: "refused", reason: "the browser can't open it" }];
    }
  }
  // The browser empties the list as soon as anything is awaited.
  const items = [...transfer.items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  return (await Promise.all(items.map(([entry, file]) => (entry?.isDirectory ? under(entry) : { name: file.name, file })))).flat();
}

/** Return the part of the page that takes files. It calls `refresh` when the store may have changed. */
export function uploader(refresh) {
  const [model, state, report, limit] = [new ModelChoice(), new Panel(), new Pages(20, "file"), note()];
  const [keep, readmit] = [el("input", { type: "checkbox", checked: "" }), el("input", { type: "checkbox" })];
  let rows = [], warnings = [], server, queue = Promise.resolve(), waiting = 0;

  const chooser = (title, attributes) => {
    const input = el("input", { type: "file", hidden: "", multiple: "", "aria-label": title, ...attributes, onchange: () => {
      take([...input.files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
      input.value = "";
    } });
    return [input, el(attributes ? "button" : "button.primary", { type: "button", onclick: () => input.click() }, title)];
  };

  /** Do some work once the uploads that came before it have ended. */
  function inTurn(work) {
    waiting += 1;
    queue = queue.then(work).catch((error) => state.show(problem(error.message))).finally(() => { waiting -= 1; });
  }

  /** Upload some files, given as `filesIn` gives them. */
  function take(files) {
    if (!waiting) [rows, warnings] = [[], []];
    inTurn(async () => {
      state.show(progressOf({}));
      const found = (await files).sort((a, b) => a.name.localeCompare(b.name));
      if (!found.length) return state.show(problem("There are no files in that."));
      nameApart(found);
      const options = { model: await model.confirmed(state), keep_all: keep.checked, readmit: readmit.checked, refuse_namesakes: true };
      if (!options.model) return;
      rows = rows.concat(found);
      await upload(found.filter((row) => row.file), options);
    });
  }

  /** Send the files of some rows in as few requests as the limits allow, and put each one's outcome in its row. */
  async function upload(own, options) {
    const [batches, beside] = [[], own.length > 1 ? namesBeside(own) : ""];
    const room = Math.min(BATCH_BYTES, server.bytes) - new Blob([beside]).size;
    for (const row of own) {
      const [size, last] = [row.file.size + PART_BYTES, batches.at(-1)];
      Object.assign(row, { options, outcome: null, reason: null, remedy: null, replaces: null });
      if (row.file.size > server.bytes) Object.assign(row, { outcome: "refused", reason: `it is larger than the limit of ${sizeText(server.bytes)}` });
      else if (last?.rows.length < server.files && (last.size += size) <= room) last.rows.push(row);
      else batches.push({ rows: [row], size });
    }
    drawReport();
    let done = 0;
    for (const { rows: some } of batches) {
      const body = new FormData();
      for (const [key, value] of Object.entries({ ...options, beside })) if (value != null) body.append(key, value);
      for (const row of some) body.append("files", row.file, row.name);
      const which = some.length > 1 ? `Files ${number(done + 1)} to ${number(done + some.length)} of ${number(own.length)}.` : el("bdi", {}, some[0].name);
      const onprogress = (progress) => state.show(progressOf(progress, which));
      onprogress({ stage: "sending" });
      try {
        const results = await write("ingest", body, onprogress);
        some.forEach((row, place) => Object.assign(row, results[place]));
        warnings.push(...results.warnings);
      } catch (error) {
        for (const row of some) Object.assign(row, { outcome: error.isUnknown || error.status >= 500 ? "unknown" : "refused", reason: error.message, mayRetry: true });
      }
      done += some.length;
      drawReport();
    }
    refresh();
    state.show(summary());
  }

  function summary() {
    const tallies = Object.entries(OUTCOMES).map(([key, words]) => [rows.filter((row) => row.outcome === key).length, words]);
    const isUsable = rows.some((row) => !row.reason && row.sources?.some((each) => each.words));
    return [
      status(tallies.filter(([n]) => n).map(([n, words]) => `${counted(n, "file")} ${words}`).join(", "), ". ",
        isUsable && [el("a", { href: "#search" }, "Search the text"), " or ", el("a", { href: "#try" }, "try the model"), "."]),
      [...new Set(warnings)].slice(0, 20).map(warning),
    ];
  }

  /** List the files that have an outcome, with those that need a look first. */
  function drawReport() {
    const order = Object.keys(OUTCOMES);
    const known = rows.filter((row) => row.outcome).sort((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome));
    report.load(pagesOf(known), (some) => el("ul.files", {}, some.map((row) =>
      el(row.reason && row.outcome !== "skipped" ? "li.refused" : "li", {},
        el("strong", {}, el("bdi", {}, row.name)), ` ${OUTCOMES[row.outcome]}`,
        note(row.reason ? forThePage(row.reason, ["update", "model"]) : howRead(row)), (row.remedy ??= remedy(row))))), report.skip);
  }

  /** Return a control that reads a refused file again in the way that its reason calls for, if there is one. */
  function remedy(row) {
    // The row keeps the control, so that a choice outlasts the drawing of the list.
    if (!row.reason || !row.file) return null;
    const again = (more) => {
      if (!row.outcome) return;
      [row.outcome, row.mayRetry] = [null, false];
      inTurn(() => upload([row], { ...row.options, ...more }));
    };
    const choice = (title, key, choices) => {
      const list = Object.assign(select(choices), { required: true });
      return form(() => again({ [key]: list.value }), el("div.row", {}, field(title, list), el("button", {}, "Read it again")));
    };
    const renamed = (name, more) => () => {
      if (row.outcome) row.name = name;
      again(more);
    };
    const named = optionsIn(row.reason);
    const keepBoth = button(named.includes("refuse_namesakes") ? renamed(row.name, { refuse_namesakes: false }) : renamed(nextName(row.name)), "Keep both");
    if (row.replaces) return el("div.row", {}, button(renamed(row.replaces.name, { model: row.replaces.model, update: true }), "Replace the old text"), keepBoth);
    if (named.includes("refuse_namesakes")) return keepBoth;
    if (named.includes("text_column") && row.columns.length) return choice("Column with the text", "text_column", [["", "Choose one"], ...row.columns]);
    if (named.includes("encoding")) return choice("Encoding", "encoding", ENCODINGS);
    if (named.includes("records")) return choice("List with the rows", "records", row.reason.split(": ").at(-1).split(", "));
    if (named.includes("update") || named.includes("sync")) {
      // The reason has named the files that an archive would lose.
      const [isOtherText, replacing] = [!row.sources.length, named.includes("sync") ? { sync: true, max_removed: "100%" } : { update: true }];
      return el("div.row", {}, button(() => again(replacing), "Replace the old text"), isOtherText && keepBoth);
    }
    return row.mayRetry && button(() => again(), "Send it again");
  }

  addEventListener("beforeunload", (event) => waiting && event.preventDefault());
  const node = el("div", {},
    el("div.drop", {},
      el("p", {}, el("strong", {}, "Drop files or folders here")),
      el("div.row", {}, chooser("Choose files"), chooser("Choose a folder", { webkitdirectory: "" })),
      limit),
    el("div.row", {}, model.node,
      el("label.switch", {}, keep, "Keep a table’s other columns, to filter by"),
      el("label.switch", {}, readmit, "Let removed documents back in")),
    state.node, report.node);

  function offer(info, able) {
    model.offer(info);
    server = able;
    limit.textContent = `Plain text, or files such as ${server.extensions.join(", ")}. Each may have up to ${sizeText(server.bytes)}.`;
  }

  return { node, offer, take };
}

/** Return how a file was read, and what the store holds of it. */
function howRead({ format, sources, columns, fields }) {
  const sum = (key) => sources.reduce((total, each) => total + each[key], 0);
  const [{ options, split, duplicate_of: twin }] = sources;
  const kept = Object.entries(fields).map(([column, name]) => (column === name ? name : `${column} as ${name}`));
  const ways = format === "archive" ? [`Read as an archive of ${counted(sources.length, "file")}`] : [
    `Read as ${format}`,
    split === "sentences" ? "in sentences of prose" : format === "text" && "a sentence a line",
    options.encoding && `in ${options.encoding}`,
    columns.length > 0 && `with the text of the column ${options.text_column ?? "text"}`,
    kept.length && `keeping ${kept.join(", ")}`,
  ];
  const size = [[sum("documents"), "document"], [sum("sentences"), "sentence"], [sum("words"), "word"]].map((each) => counted(...each));
  return `${ways.filter(Boolean).join(", ")}: ${size.join(", ")}.${twin && sources.length === 1 ? ` It has the text of ${twin}, which counts once.` : ""}`;
}
