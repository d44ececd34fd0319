// Prints the CPU microseconds a line that obscenity takes, with its own list, for a JSON array of lines on stdin.
const { RegExpMatcher, TextCensor, englishDataset, englishRecommendedTransformers } = require("obscenity");

const matcher = new RegExpMatcher({ ...englishDataset.build(), ...englishRecommendedTransformers });
const censor = new TextCensor();
const lines = JSON.parse(require("fs").readFileSync(0, "utf8"));
const pass = () => {
  const before = process.cpuUsage();
  for (const line of lines) censor.applyTo(line, matcher.getAllMatches(line));
  const { user, system } = process.cpuUsage(before);
  return (user + system) / lines.length;
};
pass(); // for the JIT
console.log(Math.min(pass(), pass()));
