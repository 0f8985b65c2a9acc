"""Changing a policy safely: what another would have done, and which changes the traffic invites."""

from agentambit.rollout.comparing import Change
from agentambit.rollout.plans import Effect, Group, Plan, changes, effect_of, plan
from agentambit.rollout.proposals import Setting
from agentambit.rollout.suggestions import Advice, Suggestion, Topic, suggest

__all__ = [
    "Advice",
    "Change",
    "Effect",
    "Group",
    "Plan",
    "Setting",
    "Suggestion",
    "Topic",
    "changes",
    "effect_of",
    "plan",
    "suggest",
]
