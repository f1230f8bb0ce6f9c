// Completes a word from a store's backup, with nothing but SQLite. It needs `npm install sql.js`.
//
//     node examples/autocomplete.js app.db "we eat the b"

const fs = require("node:fs");
const initSqlJs = require("sql.js");

// A word that the model lacks has no rows, so it stands as <unk>.
const known = (word) => `CASE WHEN ${word} = '<s>' THEN '<s>' ELSE coalesce(
  (SELECT token FROM vocabulary WHERE model = :model AND token = ${word}), '<unk>') END`;

// Of the estimators, `interpolated` does best once the rare n-grams have been dropped.
const COMPLETIONS = `
  SELECT w3, interpolated FROM smoothed_3
  WHERE model = :model AND w1 = ${known(":w1")} AND w2 = ${known(":w2")}
    AND w3 BETWEEN :prefix AND :prefix || char(0x10FFFF) AND w3 NOT IN ('<unk>', '</s>')
  ORDER BY interpolated DESC, w3 LIMIT 3`;

/** Returns [word, probability] for the likeliest endings of the last word that was typed. */
function complete(db, typed, model = "default") {
  if (!db.exec("SELECT 1 FROM models WHERE name = ? AND tokens > 0", [model]).length) {
    throw new Error(`the store has no counted model named ${model}`);
  }
  // Split the text as the store does. This suits words in lower case, with no punctuation.
  const [w1, w2, prefix] = ["<s>", "<s>", ...typed.toLowerCase().trimStart().split(/\s+/)].slice(-3);
  const [found] = db.exec(COMPLETIONS, { ":model": model, ":w1": w1, ":w2": w2, ":prefix": prefix });
  return found ? found.values : [];
}

initSqlJs().then((SQL) => {
  const [path, typed, model] = process.argv.slice(2);
  const db = new SQL.Database(fs.readFileSync(path)); // in a browser, the bytes come from fetch
  for (const [word, probability] of complete(db, typed, model)) {
    console.log(word, probability.toFixed(4));
  }
}).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
