"""The emergency stop's rule, with as little as each ROS distribution tells of a message."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from crl_shield.nodes.stop_file import SavedStop, StopFile
from crl_shield.nodes.stop_rule import StopRule, Word


class Topic:
    """Publishers by name, heard through the node's three subscriptions."""

    def __init__(self, distribution):
        self.distribution, self.now = distribution, 0.0
        self.present, self.latched, self.counts, self.beats = set(), set(), Counter(), {}
        self.start(StopRule())

    def start(self, rule):
        self.rule, self.released = rule, False
        self.run(2)
        rule.starting = False

    def restart(self):
        rule = StopRule()
        rule.hold(*self.rule.sure_holders(self.now))
        self.start(rule)

    def word(self, who, stop, among):
        named = self.distribution == "kilted"
        number = None if self.distribution == "humble" else self.counts[who]
        return Word(stop, frozenset([who] if named else among), named, number)

    def say(self, who, stop, lost=False):
        self.present.add(who)
        self.counts[who] += 1
        self.rule.hear_copy(self.now, self.word(who, stop, self.present))
        if not lost:
            self.rule.hear(self.now, self.word(who, stop, self.present))
        if who in self.latched:
            self.redeliver(who, stop)
        self.look()

    def redeliver(self, who, stop):
        self.rule.hear_latched(self.now, self.word(who, stop, self.latched & self.present))

    def once(self, stop):
        who = f"once at {self.now}"
        self.say(who, stop)
        self.run(0.1)
        self.present.remove(who)

    def look(self):
        self.rule.update(self.now, frozenset(self.present))
        self.released |= not self.rule.held

    def run(self, seconds):
        for _ in range(round(seconds * 20)):
            self.now += 0.05
            for who, (stop, rate) in self.beats.items():
                if round(self.now * 20) % round(20 / rate) == 0:
                    self.say(who, stop)
            self.look()

    def holds_for(self, seconds):
        self.released = not self.rule.held
        self.run(seconds)
        return not self.released


@pytest.fixture(params=["humble", "jazzy", "kilted"])
def topic(request):
    return Topic(request.param)


def test_one_publisher_presses_and_releases_at_once(topic):
    for _ in range(3):
        topic.say("button", True)
        assert topic.holds_for(2)
        topic.say("button", False)
        assert not topic.rule.held


def test_a_new_publisher_for_each_message(topic):
    for _ in range(3):
        topic.once(True)
        assert topic.holds_for(2)
        topic.once(False)
        assert not topic.holds_for(2)


@pytest.mark.parametrize("others", [[], ["silent"]])
def test_a_button_that_repeats_its_state(topic, others):
    topic.present.update(others)
    for stop in (False, True, False, True, False):
        topic.beats["button"] = stop, 10
        topic.run(2)
        assert topic.rule.held == stop


@pytest.mark.parametrize("rate", [1, 10, 20])
@pytest.mark.parametrize("first", ["heartbeat", "stop"])
def test_a_heartbeat_releases_nothing(topic, rate, first):
    heartbeat, stop = {"heartbeat": (False, rate)}, {"stop": (True, 2)}
    topic.beats = dict(heartbeat if first == "heartbeat" else stop)
    topic.run(3)
    topic.beats = heartbeat | stop
    topic.run(0.5)
    assert topic.holds_for(5)
    topic.beats = heartbeat
    assert topic.holds_for(5)
    topic.present.remove("stop")
    assert topic.holds_for(5)
    topic.restart()
    assert not topic.released and topic.holds_for(15)
    topic.beats = {}
    assert topic.holds_for(15)


def test_nor_does_one_that_begins_later_and_loses_its_first_message(topic):
    topic.say("operator", True)
    topic.run(2)
    topic.say("heartbeat", False, lost=True)
    topic.beats["heartbeat"] = False, 10
    assert topic.holds_for(15)


@pytest.mark.parametrize("distribution", ["jazzy", "kilted"])
def test_nor_does_a_slow_one(distribution):
    topic = Topic(distribution)
    topic.beats["heartbeat"] = False, 0.2
    topic.run(30)
    topic.say("operator", True)
    assert topic.holds_for(30)
    topic.restart()
    assert topic.holds_for(30)


def test_a_true_whose_publisher_has_left_is_not_the_heartbeats_to_take_back(topic):
    topic.beats["heartbeat"] = False, 10
    topic.run(1)
    topic.counts["gone"] = 1
    topic.rule.hear(topic.now, topic.word("gone", True, topic.present))
    assert topic.holds_for(5)
    topic.restart()
    assert not topic.released and topic.holds_for(5)


def test_the_last_beat_of_a_heartbeat_that_has_left_is_no_new_false(topic):
    topic.beats["heartbeat"] = False, 10
    topic.run(1)
    topic.once(True)
    topic.run(1)
    topic.beats, topic.present = {}, set()
    topic.counts["heartbeat"] += 1
    topic.rule.hear(topic.now, topic.word("heartbeat", False, topic.present))
    assert topic.holds_for(15)


@pytest.mark.parametrize("by_the_presser", [True, False])
def test_releasing_beside_a_heartbeat(topic, by_the_presser):
    topic.beats["heartbeat"] = False, 10
    topic.run(1)
    topic.say("operator", True)
    assert not topic.rule.release(topic.now)
    topic.run(3)
    topic.say("operator", False) if by_the_presser else topic.once(False)
    assert topic.holds_for(4) == (topic.distribution == "humble")  # which cannot tell them apart
    assert topic.rule.release(topic.now) and not topic.rule.held


def test_no_false_counts_while_another_repeats_true(topic):
    topic.beats["monitor"] = True, 1
    topic.run(2)
    topic.once(False)
    assert topic.holds_for(5) and not topic.rule.release(topic.now)
    topic.beats = {}
    assert topic.holds_for(5)
    topic.once(False)
    assert not topic.holds_for(2)


@pytest.mark.parametrize("distribution", ["jazzy", "kilted"])
def test_each_of_two_buttons_takes_back_only_its_own_true(distribution):
    topic = Topic(distribution)
    topic.present = {"front", "rear"}
    topic.say("front", True)
    topic.say("rear", True)
    topic.run(2)
    topic.say("front", False)
    assert topic.holds_for(5)
    topic.say("rear", False)
    assert not topic.holds_for(2)


def test_a_latched_true_stands_until_its_publisher_takes_it_back(topic):
    topic.latched.add("button")
    topic.say("button", True)
    topic.run(2)
    topic.once(False)
    assert topic.holds_for(5) and not topic.rule.release(topic.now)
    topic.say("button", False)
    assert not topic.holds_for(4)


def test_a_redelivered_false_releases_nothing_but_a_new_one_does(topic):
    topic.latched.add("button")
    topic.say("button", False)
    topic.once(True)
    topic.restart()
    topic.redeliver("button", False)
    assert topic.holds_for(15)
    topic.say("button", False)
    assert not topic.holds_for(4)


@pytest.mark.parametrize("history", [[True], [False, True], [True, False]])
def test_the_last_word_of_a_latched_history_counts(topic, history):
    topic.latched, topic.present = {"button"}, {"button"}
    for stop in history:
        topic.counts["button"] += 1
        topic.redeliver("button", stop)
    assert topic.rule.held == history[-1] == topic.holds_for(5)


def test_a_true_that_only_the_reliable_subscription_hears(topic):
    topic.say("operator", True, lost=True)
    assert topic.holds_for(5)


def test_the_one_who_pressed_releases_after_a_restart(topic):
    topic.say("button", True)
    topic.restart()
    assert topic.holds_for(2)
    topic.say("button", False)
    assert not topic.rule.held


def test_the_stored_sample_opens_whole(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.2.0/stopped", tmp_path / "learned")
    saved = StopFile(tmp_path / "learned").load()
    assert saved == (("`true` from /button",), ("010f6e2a51c0d3b40000000000001403",))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"version": 2, "held_by": [], "publishers": []}',
        '{"version": 1, "held_by": "", "publishers": []}',
        '{"version": 1}',
    ],
)
def test_a_file_that_cannot_be_read_is_a_stop(tmp_path, text):
    file = StopFile(tmp_path)
    assert file.load() == SavedStop()
    file.path.write_text(text)
    assert str(file.path) in file.load().held_by[0]
    file.save(SavedStop())
    assert file.load() == SavedStop()
