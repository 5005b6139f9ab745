// The configuration of a private server: one process that listens on loopback and calls no other host.
'use strict';

exports.bindaddress = '127.0.0.1';
exports.loginserver = `http://127.0.0.1:${process.env.PORT}/`;
exports.noNetRequests = true; // This also stops the fetch of Tor's exit list.
exports.repl = false;
exports.backdoor = false;
exports.consoleips = [];
exports.subprocesses = 0;
exports.watchconfig = false;
exports.reportbattles = false;
exports.logchallenges = true;

exports.startuphook = () => {
  IPTools.getHost = async () => 'localhost'; // It would ask a name server about each client.

  // Teams and dice follow from SEED, and challengers take turns to be p1.
  const hash = text => require('crypto').createHash('md5').update(text).digest('hex');
  const { createBattle } = Rooms;
  let battles = 0;
  let seeds = 0;
  require('../dist/sim/prng').PRNG.generateSeed = () => `sodium,${hash(`${process.env.SEED} ${seeds++}`)}`;
  Rooms.createBattle = options => {
    if (battles++ % 2) options.players.reverse();
    return createBattle(options);
  };

  // The log of each finished battle, with both teams and all choices, is one line of output.
  Rooms.RoomBattle.prototype.logBattle = function () {
    const { room } = this;
    console.log(JSON.stringify({ ...this.logData, log: room.getLog(-1).split('\n'), format: room.format }));
    setTimeout(() => Rooms.get(room.roomid)?.destroy(), 20_000);
  };

  process.stdin.on('end', () => process.exit()).resume(); // It ends with the program that started it.
  console.log('ready');
};
