"""The rule-based scores. One listed here is computed, stored, served and alerted on."""

from sepsi.clinical.scores.bedside import MEWS, QSOFA
from sepsi.clinical.scores.can_sofa import CAN_SOFA
from sepsi.clinical.scores.news2 import NEWS2
from sepsi.clinical.scores.phoenix import PHOENIX
from sepsi.clinical.scores.psofa import PSOFA
from sepsi.clinical.scores.sirs import SIRS
from sepsi.clinical.scores.sofa import SOFA

RULES = {rule.name: rule for rule in (SOFA, QSOFA, SIRS, MEWS, NEWS2, PSOFA, PHOENIX, CAN_SOFA)}
