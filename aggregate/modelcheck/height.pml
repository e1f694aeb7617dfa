/*
 * One height: the votes, a restored store, and the shares that are revealed.
 *
 * Three members are honest. The fourth has signed every proposal, vote and share that
 * it could, so it adds one to each count. A signed message stays signed, and a member
 * may act on any of them or on none: that covers loss, delay and every timeout.
 * A vote for nothing only moves its author on, so it is not recorded.
 */
#define HONEST 3
#define QUORUM 3
#define VIEWS  3

/* The two records differ in one site. Its seed is revealed for WITH, and its mask key for WITHOUT. */
#define WITH    0
#define WITHOUT 1

/* Each is 1 if the member that may be restored has signed, plus 2 for each other honest one. */
byte prevotes[2 * VIEWS], precommits[2 * VIEWS], shares[2];

#define restorable      (_pid == 0)
#define quorum(signers) (signers % 2 + signers / 2 + 1 >= QUORUM)
#define at(view, r)     (2 * (view) + r)
#define since(from, to, votes, r) \
	(from <= 0 && 0 < to && quorum(votes[at(0, r)]) || \
	 from <= 1 && 1 < to && quorum(votes[at(1, r)]) || \
	 from <= 2 && 2 < to && quorum(votes[at(2, r)]))
#define certified(r)    since(0, VIEWS, precommits, r)

/* A locked member takes another record only if a quorum has prevoted that since. */
#define free(r) (lockedView < 0 || locked == r || since(lockedView, view, prevotes, r))

/* Who else signed does not matter once there is a quorum, and forgetting it keeps the search small. */
inline sign(signers) {
	signers = (restorable -> signers | 1 : signers + 2);
	signers = (quorum(signers) -> signers % 2 + 4 : signers)
}

inline prevote(r) {
	!wary && step == 0 && free(r) -> sign(prevotes[at(view, r)]); step = 1
}

inline precommit(r) {
	!wary && step < 2 && quorum(prevotes[at(view, r)]) ->
	sign(precommits[at(view, r)]); step = 2; locked = r; lockedView = view;
	assert(!(certified(WITH) && certified(WITHOUT))) /* P1 */
}

inline reveal(r) {
	!revealed && certified(r) -> sign(shares[r]); revealed = true;
	assert(!(quorum(shares[WITH]) && quorum(shares[WITHOUT]))); /* P2 */
	assert(!certified(1 - r))
}

/* The view, the step and the lock all follow from the member's own votes. */
inline repair() {
	for (i : 0 .. 2 * VIEWS - 1) {
		if
		:: precommits[i] % 2 -> view = i / 2; step = 2; locked = i % 2; lockedView = view
		:: !(precommits[i] % 2) && prevotes[i] % 2 && lockedView < i / 2 -> view = i / 2; step = 1
		:: else
		fi
	}
	i = 0; revealed = shares[WITH] % 2 || shares[WITHOUT] % 2; wary = false
}

active [HONEST] proctype member() {
	byte view, step, i;
	short lockedView = -1;
	bit locked, revealed, wary;
end:	do
	:: d_step { prevote(WITH) }
	:: d_step { prevote(WITHOUT) }
	:: d_step { precommit(WITH) }
	:: d_step { precommit(WITHOUT) }
	:: d_step { reveal(WITH) }
	:: d_step { reveal(WITHOUT) }
	:: d_step { !wary && view < VIEWS - 1 -> view++; step = 0 }
	:: d_step { restorable -> view = 0; step = 0; locked = 0; lockedView = -1; revealed = false; wary = true }
	:: d_step { wary -> repair() }
	od
}
