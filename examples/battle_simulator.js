// Showdown's simulator for play_battles.py: one JSON string in for each command, one JSON list out with all
// that the simulator had to say to it.
'use strict';
const { BattleStream, Teams, TeamValidator } = require('pokemon-showdown');

/** For a format without random teams, a team of random sets that its validator accepts. */
function legalTeam(format, seed) {
  const validator = TeamValidator.get(format);
  const { gen } = validator.dex;
  const source = validator.format.gameType === 'doubles' ? `gen${gen}randomdoublesbattle` : `gen${gen}randombattle`;
  for (let attempt = 0; attempt < 2000; attempt++) {
    const team = Teams.generate(source, { seed: [...seed.slice(1), attempt] });
    for (const set of team) Object.assign(set, { level: 100, evs: { hp: 84, atk: 84, def: 84, spa: 84, spd: 84, spe: 84 } });
    if (!validator.validateTeam(team)) return Teams.pack(team);
  }
  throw new Error(`no random team is legal in ${format}`);
}

let stream;
require('readline').createInterface({ input: process.stdin }).on('line', line => {
  const { format, seed, input } = JSON.parse(line);
  if (input) {
    stream.write(input);
  } else {
    stream = new BattleStream({ keepAlive: true });
    stream.write(`>start ${JSON.stringify({ formatid: format, seed: [...seed, 0] })}`);
    for (const player of [1, 2]) {
      const own = [0, ...seed.slice(1), player];
      const team = stream.battle.format.team ? { seed: own } : { team: legalTeam(format, own) };
      stream.write(`>player p${player} ${JSON.stringify({ name: `Player ${player}`, ...team })}`);
    }
  }
  console.log(JSON.stringify(stream.buf.splice(0)));
});
