"""Two levels of policy: one picks a skill, and the other carries it out (options; Sutton et al., 1999)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch

from rlkit_data.errors import UnsuitableError
from rlkit_data.recording.steps import stack
from rlkit_schemas import Box, Discrete, FieldSpec, Schema
from rlkit_trainers.algorithm import Batch
from rlkit_trainers.batches.sampling import to_tensors
from rlkit_trainers.config import setting
from rlkit_trainers.play.episodes import Play, Player
from rlkit_trainers.teachers.discrete_sac import DiscreteSAC, DiscreteSACConfig
from rlkit_trainers.teachers.runner import EnvRunner
from rlkit_trainers.teachers.sb3.adapter import SB3Env
from rlkit_trainers.teachers.sb3.algorithms import SAC, SACConfig
from rlkit_trainers.teachers.teacher import Teacher


@dataclass(frozen=True)
class SkillsConfig(SACConfig):
    offline_only: ClassVar[tuple[str, ...]] = (*SACConfig.offline_only, "history")

    validate_every: int = 1000
    gamma: float = 0.9
    skill_gamma: float = setting(0.5, "Discount of the low level, within a skill.", high=1)
    skill_steps: int = setting(10, "Steps after which a skill ends, at the latest.", low=1)
    skill_distance: float = setting(0.05, "How far a skill moves the position, in its units.", low=1e-9)


class Skills(Teacher):
    """Hierarchical skills: discrete SAC picks a direction, and SAC, told which, moves that way.

    Skill 2i raises coordinate i of the position, and skill 2i + 1 lowers it. The schema's hint
    `position_features` says where a state holds that, as the arm's does for its hand. The low level is paid
    for moving straight, and the high level gets the task's rewards. Each step logs its `skills`, and in
    `skill_steps` how many steps of that skill went before.
    """

    name = "skills"
    config_class = SkillsConfig
    config: SkillsConfig

    def __init__(self, config: SkillsConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self.position, spec = schema.hints.get("position_features"), schema.fields.get("states")
        if not (self.position and spec and len(spec.shape) == 1 and isinstance(schema.action_space, Box)):
            raise UnsuitableError(
                "it needs continuous actions, vector states and the hint `position_features` in the "
                "environment's `schema`, as the arm has."
            )
        self.directions = np.kron(np.eye(len(self.position)), [[1], [-1]])  # [skills, coordinates]
        count, fields = len(self.directions), schema.fields
        self.high = DiscreteSAC(
            DiscreteSACConfig(hidden=config.hidden, learning_rate=config.learning_rate),
            Schema({"states": spec, "actions": FieldSpec("int64")}, Discrete(count)),
        )
        told = {"states": FieldSpec("float32", (spec.shape[0] + count,)), "actions": fields["actions"]}
        self.low = _Follower(
            self, replace(config, gamma=config.skill_gamma), Schema(told, schema.action_space)
        )

    def measure(self, batches: Sequence[Batch]) -> None:
        states = torch.cat([batch["states"] for batch in batches])
        self.high.measure([{"states": states}])
        self.low.measure([{"states": self.told(states, torch.arange(len(states)) % len(self.directions))}])

    def experience(self, runner: EnvRunner) -> Iterator[Batch]:
        return self.low.experience(runner)

    def update(self, batch: Batch) -> dict[str, torch.Tensor]:
        """A round of the low level, which plays. Then the high level learns from the finished skills."""
        scalars = {f"low_{name}": value for name, value in self.low.update(batch).items()}
        for _ in range(self.config.round_steps if len(self.high.memory) >= self.config.batch_size else 0):
            learnt = self.high.update(self.high.memory.draw(self.config.batch_size, self.device))
            scalars |= {f"high_{name}": learnt[name] for name in ("critic_loss", "entropy")}
        return scalars

    def decide(self, states: Any, action_masks: torch.Tensor | None) -> torch.Tensor:
        """The first action of the best skill. Holding to a skill takes `own_player`."""
        return self.low.decide(self.told(states, self.high.decide(states, None).argmax(dim=1)), None)

    def own_player(self) -> Player:
        starts: dict[int, np.ndarray] = {}  # By the episode's seed, the state in which its skill began.

        @torch.no_grad()
        def choose(plays: Sequence[Play]) -> Sequence[Any]:
            states = to_tensors({"states": stack([play.state for play in plays])}, self.device)["states"]
            for play, best in zip(plays, self.high.decide(states, None).argmax(dim=1).tolist(), strict=True):
                if play.length and not self.has_ended(play, starts[play.seed]):
                    play.notes["skill_steps"] += 1
                else:
                    starts[play.seed] = begin(play, best)
            skills = torch.tensor([play.notes["skills"] for play in plays], device=self.device)
            return list(self.low.decide(self.told(states, skills), None).cpu().numpy())

        return choose

    def told(self, states: torch.Tensor, skills: torch.Tensor) -> torch.Tensor:
        """What the low level sees: the state, and the skill as one-hot."""
        return torch.cat([states, torch.nn.functional.one_hot(skills, len(self.directions))], dim=1)

    def travel(self, play: Play, start: np.ndarray) -> tuple[float, float]:
        """How far the position has come from `start`, along the skill and across it, in skill distances."""
        moved = (play.state[self.position] - start[self.position]) / self.config.skill_distance
        direction = self.directions[play.notes["skills"]]
        along = float(moved @ direction)
        return along, float(np.linalg.norm(moved - along * direction))

    def has_ended(self, play: Play, start: np.ndarray) -> bool:
        """Whether the step just taken was the skill's last."""
        is_late = play.notes["skill_steps"] + 1 >= self.config.skill_steps
        return play.done or is_late or self.travel(play, start)[0] >= 1


def begin(play: Play, skill: int) -> np.ndarray:
    play.notes |= {"skills": skill, "skill_steps": 0}
    return play.state


class _Follower(SAC):
    def __init__(self, skills: Skills, config: SACConfig, schema: Schema) -> None:
        self._skills = [skills]  # In a list, or torch would take its owner for a part of it.
        super().__init__(config, schema)

    def make_envs(self) -> Sequence[SB3Env]:
        return [_SkillEnv(self.codec, self._skills[0]) for _ in range(self.config.envs)]


class _SkillEnv(SB3Env):
    """To the low level, each skill is an episode. To the high level, it is one transition."""

    def __init__(self, codec: Any, skills: Skills) -> None:
        super().__init__(codec)
        self._skills = skills

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if not hasattr(self, "play") or self.play.done:
            self.play = self.runner.start()
        with torch.no_grad():
            policy = self._skills.high.log_policy(torch.from_numpy(self.play.state)[None], None).exp()
        self._start, self._earned = begin(self.play, int(policy.multinomial(1))), 0.0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        skills, play, gamma = self._skills, self.play, self._skills.config.gamma
        step = self.runner.step(play, self.codec.action(action))
        self._earned += gamma ** play.notes["skill_steps"] * step["rewards"]
        along, across = skills.travel(play, step["states"])
        has_ended = skills.has_ended(play, self._start)
        play.notes["skill_steps"] += 1
        if has_ended:
            transition = {
                "states": self._start,
                "actions": play.notes["skills"],
                "rewards": self._earned,
                "discounts": gamma ** play.notes["skill_steps"] * (not step["terminations"]),
                "next_states": play.state,
            }
            skills.high.memory.add(to_tensors(stack([transition]), skills.device))
        # A skill's end is a truncation, so that finishing sooner never costs the low level anything.
        return self._observe(), min(along, 1) - across / 2, False, has_ended, {}

    def _observe(self) -> np.ndarray:
        told = self._skills.told(
            torch.from_numpy(self.play.state)[None], torch.tensor([self.play.notes["skills"]])
        )
        return self.codec.observe(told)[0].numpy()
