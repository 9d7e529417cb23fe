// Reads TOON on stdin with the reference decoder, and prints it as JSON.
import { readFileSync } from "node:fs";
import { decode } from "@toon-format/toon";

console.log(JSON.stringify(decode(readFileSync(0, "utf8"), { strict: true })));
