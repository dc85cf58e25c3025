package clustertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// leaseLeft is how long a lost primary keeps its lease. By then clients' retries have slowed to their longest pause.
const leaseLeft = 2 * time.Second

// Switchover has Patroni stop the primary cleanly, and promote a standby. It returns the time of the promotion.
func (c *Cluster) Switchover(ctx context.Context) (promoted time.Time, err error) {
	old, err := c.Primary(ctx)
	if err != nil {
		return time.Time{}, err
	}
	// Patroni refuses while it has not yet heard that the standby is well, and may report a slow switchover as failed.
	err = await(ctx, time.Second, func(ctx context.Context) error {
		primary, err := c.Primary(ctx)
		if err != nil || primary != old {
			return err
		}
		standbys, err := c.Standbys(ctx)
		if err != nil {
			return err
		}
		_, err = call(ctx, http.MethodPost, old.apiPort, "/switchover", map[string]string{"leader": old.Name, "candidate": standbys[0].Name})
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return c.awaitSuccessor(ctx, old)
}

// Kill ends all the primary's processes at once. It returns the time of the promotion that follows.
func (c *Cluster) Kill(ctx context.Context) (promoted time.Time, err error) {
	return c.losePrimary(ctx, (*Node).kill)
}

// Freeze stops all the primary's processes, so that its connections stay open and
// silent until [Cluster.Heal]. It returns the time of the promotion that follows.
func (c *Cluster) Freeze(ctx context.Context) (promoted time.Time, err error) {
	return c.losePrimary(ctx, (*Node).freeze)
}

func (c *Cluster) losePrimary(ctx context.Context, fault func(*Node) error) (promoted time.Time, err error) {
	old, err := c.Primary(ctx)
	if err != nil {
		return time.Time{}, err
	}
	_, lease, err := c.stored(ctx, "leader")
	if err != nil {
		return time.Time{}, err
	}
	if err := fault(old); err != nil {
		return time.Time{}, err
	}
	time.Sleep(leaseLeft)
	if _, err := call(ctx, http.MethodPost, c.ports.Etcd, "/v3/lease/revoke", map[string]string{"ID": lease}); err != nil {
		return time.Time{}, err
	}
	return c.awaitSuccessor(ctx, old)
}

func (c *Cluster) awaitSuccessor(ctx context.Context, old *Node) (promoted time.Time, err error) {
	var successor *Node
	err = await(ctx, pollInterval, func(ctx context.Context) error {
		successor, err = c.Primary(ctx)
		if err != nil {
			return err
		}
		if successor == old {
			return fmt.Errorf("%s is still the primary", old.Name)
		}
		return check(ctx, successor.URL, "SELECT NOT pg_is_in_recovery()")
	})
	if err != nil {
		return time.Time{}, fmt.Errorf("waiting for a promotion: %w", err)
	}
	return successor.promotedAt()
}

// StallReplication stops the primary's processes that send its log to the standbys. Commits then wait, until [Cluster.Heal].
func (c *Cluster) StallReplication(ctx context.Context) error {
	primary, err := c.Primary(ctx)
	if err != nil {
		return err
	}
	senders, err := ask[int](ctx, primary.URL, "SELECT pid FROM pg_stat_replication")
	if err != nil {
		return err
	}
	for {
		for _, pid := range senders {
			err = errors.Join(err, primary.stop(pid))
		}
		// A sender that was stopped with a lock in hand holds up the whole server, which is another fault.
		if err != nil || answers(ctx, primary) {
			return err
		}
		err = errors.Join(ctx.Err(), primary.resume())
	}
}

// answers reports whether a server can commit, and can say how its replication stands.
func answers(ctx context.Context, n *Node) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	const query = "SELECT pg_current_xact_id() IS NOT NULL AND count(*) > 0 FROM pg_stat_replication"
	return check(ctx, n.URL, query) == nil
}

// CancelWaits cancels the wait for the standby in each session with this application_name, as an operator
// might, and returns how many there were. Those commits are then visible on the primary, and are nowhere else.
func (c *Cluster) CancelWaits(ctx context.Context, application string) (int, error) {
	primary, err := c.Primary(ctx)
	if err != nil {
		return 0, err
	}
	const query = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND application_name = $1"
	cancelled, err := ask[bool](ctx, primary.URL, query, application)
	return len(cancelled), err
}

// Heal undoes every fault, and waits until the cluster has a primary and two standbys again.
//
// A killed node comes back empty, as a new machine would, and copies the primary. So does a
// frozen one: if it were thawed, Patroni 3.0 could let it take the lease back from its successor.
func (c *Cluster) Heal(ctx context.Context) error {
	for _, n := range c.Nodes {
		n.reconnect()
		if n.frozen {
			if err := n.kill(); err != nil {
				return err
			}
		}
		if err := n.resume(); err != nil {
			return err
		}
		if n.patroni.running == nil {
			if err := n.startEmpty(); err != nil {
				return err
			}
		}
	}
	if err := await(ctx, pollInterval, c.checkWhole); err != nil {
		return fmt.Errorf("waiting for a primary and two standbys: %w", err)
	}
	return nil
}
