/*
 * A decided round that some members cannot apply, and the height after it.
 *
 * height.pml shows that a height decides at most one record, so here that is one step:
 * a record may be decided once a quorum would prevote it as a fresh proposal.
 * The liar chooses who gets its shares, and whether it votes at all.
 * Every honest member must finish, and on the same state.
 */
#define HONEST 3
#define QUORUM 3

/* The next record: a round, a rollback that attests the applied state, or one that attests nothing. */
mtype = { round, attesting, bare, waiting, applied, unapplied };

typedef Head {
	byte weights; /* 0 before the round, 1 after it, 2 after the next, 9 the checkpoint */
	byte best;    /* the best round, which applying this one changes */
	byte spent    /* cohorts stood in, for the privacy budget */
}

Head heads[HONEST];
mtype stands[HONEST] = waiting, next;
byte served;   /* a bit for each member that can unmask the sum */
byte finished;
bool liarVotes, rollbackSigned

#define own         heads[_pid - 1]
#define here        stands[_pid - 1]
#define count(kind) ((stands[0] == kind) + (stands[1] == kind) + (stands[2] == kind))
#define rollsBack   (next == attesting || next == bare)
#define same(a, b)  (heads[a].weights == heads[b].weights && heads[a].best == heads[b].best && heads[a].spent == heads[b].spent)

inline apply() {
	own.weights = 1; own.best = 1; own.spent = 1; here = applied
}

proctype member() {
	do
	:: d_step { here == waiting && served >> (_pid - 1) & 1 -> apply() }
	:: d_step { here == waiting && (rollbackSigned || rollsBack) -> own.spent++; here = unapplied }
	:: d_step { here != applied && next == round -> apply() } /* by state sync */
	:: atomic { here == applied && next == round -> own.weights++; own.spent++; break }
	:: atomic { here != waiting && rollsBack -> own.weights = 9; own.best = (next == attesting); break }
	od;
	atomic { finished++; assert(finished < HONEST || same(0, 1) && same(1, 2)) } /* P1 */
}

init {
	atomic {
		select (served : 0 .. 7);
		if :: liarVotes = true :: skip fi;
		run member(); run member(); run member()
	}
	bool adminsWill = served != 7; /* they must if a member is stuck, and may otherwise */
	if :: adminsWill = true :: skip fi;
	do
	:: d_step { adminsWill && !rollbackSigned -> rollbackSigned = true }
	:: atomic { count(applied) + liarVotes >= QUORUM -> next = round; break }
	:: atomic { rollbackSigned && count(applied) + liarVotes >= QUORUM -> next = attesting; break }
	:: atomic { rollbackSigned && count(applied) + count(unapplied) + liarVotes >= QUORUM && (count(unapplied) > 0 || liarVotes) -> next = bare; break }
	od
}
