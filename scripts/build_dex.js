#!/usr/bin/env node
// Writes the Showdown converter's dex.json, and the licence beside it, from the pokemon-showdown package.
//
//   npm install --ignore-scripts --omit=optional pokemon-showdown@0.11.11   (in any folder)
//   NODE_PATH=<that folder>/node_modules node scripts/build_dex.js [OUTDIR]
//
// An entry's place in its table is the number that datasets store, so entries of the committed table
// keep their places and new ones go last.
'use strict';
const fs = require('fs');
const path = require('path');
const { Dex, toID } = require('pokemon-showdown');

const HOME = path.join(__dirname, '..', 'converters', 'rlkit_converters', 'showdown');
const PACKAGE = path.dirname(require.resolve('pokemon-showdown/package.json'));
const LATEST = 9;
const STATS = ['hp', 'atk', 'def', 'spa', 'spd', 'spe'];
const FLAGS = ['contact', 'sound', 'heal', 'gravity', 'charge', 'recharge', 'cantusetwice', 'mustpressure'];

const keysWhere = tests => Object.keys(tests).filter(key => tests[key]);

function speciesRow(dex, id) {
  const species = dex.species.get(id);
  const family = Dex.species.get(species.baseSpecies).otherFormes || [];
  const traits = keysWhere({
    mega: family.some(forme => Dex.species.get(forme).isMega),
    nodynamax: species.cannotDynamax || species.isMega || species.isPrimal || species.forme === 'Ultra',
  });
  return [
    species.name, toID(species.baseSpecies), species.types.map(toID), STATS.map(stat => species.baseStats[stat]),
    species.weightkg, Object.values(species.abilities).map(toID), traits,
  ];
}

function moveRow(dex, id) {
  const move = dex.moves.get(id);
  const effects = [move, ...(move.secondaries || [])];
  const changes = (boosts, sign) => Object.values(boosts || {}).some(stages => stages * sign > 0);
  const own = [move.target === 'self' && move.boosts, move.selfBoost?.boosts, ...effects.map(e => e.self?.boosts)];
  const traits = keysWhere({
    ...Object.fromEntries(FLAGS.map(flag => [flag, move.flags[flag]])),
    rampage: move.self?.volatileStatus === 'lockedmove',
    binds: move.volatileStatus === 'partiallytrapped' || ['gmaxcentiferno', 'gmaxsandblast'].includes(id),
    protects: move.stallingMove,
    pivots: move.selfSwitch,
    phazes: move.forceSwitch,
    drains: move.drain,
    recoil: move.recoil || move.mindBlownRecoil || move.selfdestruct,
    raises_user: own.some(boosts => changes(boosts, 1)),
    lowers_user: own.some(boosts => changes(boosts, -1)),
    lowers_target: move.target !== 'self' && effects.some(e => changes(e.boosts, -1)),
    inflicts_status: effects.some(e => e.status),
    flinches: effects.some(e => e.volatileStatus === 'flinch'),
    sets_field: move.weather || move.terrain || move.pseudoWeather || move.sideCondition,
    level_damage: move.damage === 'level',
    retargets: move.smartTarget,
    zmove: move.isZ,
    maxmove: move.isMax,
  });
  const boosted = move.noPPBoosts ? move.pp : Math.floor(move.pp * 8 / 5);
  const hits = Array.isArray(move.multihit) ? 3 : move.multihit || 1;
  return [
    move.name, toID(move.type), toID(move.category), move.basePower, move.accuracy === true ? 100 : move.accuracy,
    dex.gen <= 2 ? Math.min(boosted, 61) : boosted, move.priority, move.target, hits, traits,
  ];
}

function itemRow(id) {
  const item = Dex.items.get(id);
  const [kind = ''] = keysWhere({ choice: item.isChoice, berry: item.isBerry, mega: item.megaStone, z: item.zMove });
  const users = kind === 'mega' ? Object.keys(item.megaStone) : kind === 'z' && item.itemUser || [];
  const signature = typeof item.zMove === 'string' ? item.zMove : '';
  return [kind, users.map(toID), toID(item.zMoveFrom || item.zMoveType), toID(signature)];
}

/** The multipliers other than 1 that each attacking type has against each defending type. */
function typeChart(dex) {
  const names = dex.types.names();
  const multiplier = (attack, defense) => dex.getImmunity(attack, defense) ? 2 ** dex.getEffectiveness(attack, defense) : 0;
  return Object.fromEntries(names.map(attack => [toID(attack), Object.fromEntries(
    names.map(defense => [toID(defense), multiplier(attack, defense)]).filter(([, value]) => value !== 1))]));
}

const committedFile = path.join(HOME, 'dex.json');
const committed = fs.existsSync(committedFile) ? JSON.parse(fs.readFileSync(committedFile)) : {};
const table = (name, ids, row) => ({ ...committed[name], ...Object.fromEntries(ids.map(id => [id, row(id)])) });
const idsOf = entries => [...new Set(entries.map(entry => entry.id))];

const speciesIds = [...new Set(Dex.species.all().flatMap(s => [s.id, ...(s.cosmeticFormes || []).map(toID)]))];
const moveIds = idsOf(Dex.moves.all());
const tables = {
  species: table('species', speciesIds, id => speciesRow(Dex, id)),
  moves: table('moves', moveIds, id => moveRow(Dex, id)),
  items: table('items', ['', ...idsOf(Dex.items.all())], itemRow),
  abilities: table('abilities', idsOf(Dex.abilities.all()), id => Dex.abilities.get(id).name),
  natures: table('natures', idsOf(Dex.natures.all()), id => {
    const { plus, minus } = Dex.natures.get(id);
    return [STATS.indexOf(plus), STATS.indexOf(minus)];
  }),
  types: typeChart(Dex),
};

// An older generation lists only the rows that differ from the generation after it.
for (let gen = LATEST - 1; gen >= 1; gen--) {
  const [dex, next] = [Dex.forGen(gen), Dex.forGen(gen + 1)];
  const changed = (ids, kind, row) => Object.fromEntries(ids
    .filter(id => Dex[kind].get(id).gen <= gen && JSON.stringify(row(dex, id)) !== JSON.stringify(row(next, id)))
    .map(id => [id, row(dex, id)]));
  tables[`species${gen}`] = changed(speciesIds, 'species', speciesRow);
  tables[`moves${gen}`] = changed(moveIds, 'moves', moveRow);
  tables[`types${gen}`] = Object.fromEntries(Object.entries(typeChart(dex))
    .filter(([type, row]) => JSON.stringify(row) !== JSON.stringify(typeChart(next)[type])));
}

const outDir = process.argv[2] || HOME;
const lines = rows => Object.entries(rows).map(([id, row]) => `${JSON.stringify(id)}:${JSON.stringify(row)}`);
const body = Object.entries(tables).map(([name, rows]) => `"${name}":{\n${lines(rows).join(',\n')}\n}`);
fs.writeFileSync(path.join(outDir, 'dex.json'), `{\n${body.join(',\n')}\n}\n`);
const { version } = require('pokemon-showdown/package.json');
fs.writeFileSync(
  path.join(outDir, 'dex.LICENSE'),
  `dex.json is derived from pokemon-showdown ${version} (https://github.com/smogon/pokemon-showdown),\n` +
  `which has this licence:\n\n${fs.readFileSync(path.join(PACKAGE, 'LICENSE'), 'utf8')}`);
