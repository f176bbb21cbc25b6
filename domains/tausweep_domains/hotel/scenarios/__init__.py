"""The things a guest may want. Each scenario writes one request, with its one right outcome."""

from collections.abc import Callable

from tausweep_domains.hotel.scenarios import bookings, cancellations, changes, profile
from tausweep_domains.hotel.scenarios.caller import Caller, Request

Scenario = Callable[[Caller], Request]

SCENARIOS: dict[Scenario, int] = {
    bookings.book: 1,
    cancellations.cancel: 1,
    changes.move_dates: 1,
    cancellations.keep_unless_free: 0,
    bookings.book_with_extra: 2,
    changes.grow_party: 1,
    profile.claim_points: 1,
    changes.move_dates_refused: 0,
    bookings.book_cheapest: 1,
    changes.extra_refused: 1,
    cancellations.cancel_and_rebook: 2,
    bookings.quote: 0,
    changes.upgrade_within_budget: 1,
    cancellations.cancel_saver_free: 1,
    profile.claim_points_refused: 0,
    bookings.book_second_choice: 1,
    changes.extend_and_add_extra: 2,
    profile.new_phone: 1,
    cancellations.someone_elses: 0,
    bookings.book_with_gift_card: 1,
    changes.saver_change_refused: 1,
    cancellations.cancel_those_that_are_free: 2,
    changes.switch_card: 1,
    profile.upcoming_total: 0,
    changes.swap_extras: 2,
}
"""Each scenario, with the number of writes that it needs."""
