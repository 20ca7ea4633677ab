// Prints random programs, a line each, with the races that the lab finds in them.
// crates/races/tests/lab.rs holds the checker of real programs to the same answers.
import { language, races } from "./load.js";
import { randomProgram } from "./random.js";

for (let seed = 1; seed <= Number(process.argv[2]); seed++) {
  const program = language.parse(randomProgram(seed, { steps: 40, sizes: 2 }));
  const found = races.find(program).races.map(({ first, second, buffer }) => [first, second, buffer]);
  console.log(JSON.stringify({ ...language.exported(program), races: found }));
}
