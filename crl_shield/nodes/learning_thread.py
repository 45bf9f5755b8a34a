"""The shield node's work off the control path: learning, saving, and the operator's services."""

import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

if TYPE_CHECKING:
    from crl_shield.calibration.store import Store


class LearningThread:
    def __init__(self, node: Node, store: "Store", changed: Callable[[], None]) -> None:
        """`changed` is called after an operator has changed the shield."""
        self._changed = changed
        self._node, self._store, self._shield = node, store, store.shield
        self.wake = threading.Event()
        """Set it when there is something to learn or to save."""
        self._running = True
        self._thread = threading.Thread(target=self._work, name="learning", daemon=True)

    def __enter__(self) -> "LearningThread":
        self._services = [
            self._node.create_service(SetBool, "~/freeze", self._freeze),
            self._node.create_service(Trigger, "~/roll_back", self._roll_back),
            self._node.create_service(Trigger, "~/clear_marks", self._clear_marks),
            self._node.create_service(Trigger, "~/reset_damage", self._reset_damage),
        ]
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for service in self._services:
            self._node.destroy_service(service)
        self._running = False
        self.wake.set()
        self._thread.join()

    def _work(self) -> None:
        running = True
        while running:
            self.wake.wait(0.5)
            self.wake.clear()
            running = self._running
            try:
                self._store.sync()
            except Exception:
                self._store.error = "learning failed; see the log"
                self._node.get_logger().error(traceback.format_exc())

    def _answer(self, response: Any, message: str, success: bool = True) -> Any:
        self._node.get_logger().info(message)
        self._changed()
        self.wake.set()
        response.success, response.message = success, message
        return response

    def _change(self, **values: Any) -> None:
        self._shield.latch(self._shield.latches._replace(**values))

    def _freeze(self, request: Any, response: Any) -> Any:
        self._change(learning=not request.data)
        return self._answer(response, f"learning is {'frozen' if request.data else 'on'}")

    def _roll_back(self, _: Any, response: Any) -> Any:
        if not self._shield.status().resting:  # it writes to disk, and commands would wait
            return self._answer(response, "stop the robot before rolling back", False)
        if not self._store.roll_back():
            older = f"older steps cannot be undone singly; delete the files in {self._store.folder}"
            why = older if self._store.steps else "nothing has been learned online"
            return self._answer(response, why, False)
        return self._answer(response, f"rolled back to step {max(self._store.steps, default=0)}")

    def _clear_marks(self, _: Any, response: Any) -> Any:
        self._change(marks=[], unplaced=[])
        return self._answer(response, "marks cleared")

    def _reset_damage(self, _: Any, response: Any) -> Any:
        self._change(damage=0)
        budget = self._shield.latches.damage_budget
        return self._answer(response, f"the damage budget is {budget} again")
