package stats

import (
	"context"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const (
	// recentIDs is how far back from the end of a log its rate and its busiest streams are taken.
	recentIDs  = 10_000
	topStreams = 10
)

// Log is the figures of an event log.
type Log struct {
	Store
	LastID  int64 `json:"lastId"`
	Events  int64 `json:"events"`  // that are stored
	Removed int64 `json:"removed"` // by compaction and erasing

	// NewestAt is the time of the event at LastID.
	NewestAt time.Time `json:"newestAt,omitzero"`
	// EventsPerHour counts the events of the last hour. If the newest 10,000 are all of it, it is their rate.
	EventsPerHour int64 `json:"eventsPerHour"`

	// LongestStreams has the ten assets with the most events, and
	// BusiestStreams the ten with the most among the newest 10,000 IDs.
	LongestStreams []Stream `json:"longestStreams,omitempty"`
	BusiestStreams []Stream `json:"busiestStreams,omitempty"`

	Consumers []Consumer `json:"consumers"`
}

// Stream is a number of one asset's events.
type Stream struct {
	AssetID string `json:"assetId"`
	Events  int64  `json:"events"`
}

// Consumer is a named consumer or a worker.
type Consumer struct {
	events.Consumer
	Parked int64 `json:"parked"` // the events that a worker has given up on
}

var (
	headSQL = catalog.Add("the log's head", `
		SELECT last_id, removed, (SELECT created_at FROM {events} WHERE id = last_id) AS newest_at FROM {event_log}`)

	rateSQL = catalog.Add("the recent events' times", `
		SELECT count(*) AS recent,
			count(CASE WHEN created_at > CAST(:since AS BIGINT) AND created_at <= CAST(:now AS BIGINT) THEN 1 END) AS of_the_hour,
			coalesce(min(created_at), 0) AS earliest
		FROM {events} WHERE id > CAST(:after_id AS BIGINT) AND id <= CAST(:last_id AS BIGINT)`)

	// The concatenation keeps a planner from walking the whole index of assets for the sake of its order.
	busiestSQL = catalog.Add("the busiest streams", `
		SELECT asset_id || '' AS asset, count(*) AS stored FROM {events}
		WHERE id > CAST(:after_id AS BIGINT) AND id <= CAST(:last_id AS BIGINT)
		GROUP BY 1 ORDER BY stored DESC, asset LIMIT CAST(:limit AS BIGINT)`)

	longestSQL = catalog.Add("the longest streams", `
		SELECT asset_id, count(*) AS stored FROM {events} GROUP BY asset_id ORDER BY stored DESC, asset_id LIMIT CAST(:limit AS BIGINT)`)

	parkedSQL = catalog.Add("the parked events of each worker", `
		SELECT worker, count(*) AS parked FROM {event_backlog} WHERE error IS NOT NULL GROUP BY worker`)
)

func (s *survey) readLog(ctx context.Context, prefix sqltext.Prefix) (Log, error) {
	opts := events.Options{TablePrefix: string(prefix), NoCreate: true}
	store, openErr := events.Open(ctx, s.db, opts)
	if openErr == nil {
		defer store.Close()
	}
	common, err := s.readStore(ctx, events.Tables(opts), openErr)
	log := Log{Store: common, Consumers: []Consumer{}}
	if err != nil || common.Problem != "" {
		return log, err
	}
	if err := s.readGrowth(ctx, s.source(prefix), &log); err != nil {
		return Log{}, err
	}
	log.Consumers, err = s.readConsumers(ctx, prefix, store)
	return log, err
}

func (s *survey) readGrowth(ctx context.Context, source query.Source, log *Log) error {
	err := query.One(ctx, source, headSQL, nil, func(r *row.Reader) {
		log.LastID, log.Removed = r.Int(), r.Int()
		log.Events = log.LastID - log.Removed
		if !r.Null() {
			log.NewestAt = r.Time()
		}
	})
	if err != nil {
		return err
	}

	afterID := max(log.LastID-recentIDs, 0)
	args := sqltext.Args{
		"after_id": afterID, "last_id": log.LastID, "limit": topStreams, "now": s.now.UnixMilli(), "since": s.now.Add(-time.Hour).UnixMilli(),
	}
	err = query.One(ctx, source, rateSQL, args, func(r *row.Reader) {
		recent, ofTheHour, earliest := r.Int(), r.Int(), r.Time()
		log.EventsPerHour = ofTheHour
		if afterID > 0 && ofTheHour == recent {
			log.EventsPerHour = int64(recentIDs / max(s.now.Sub(earliest), time.Millisecond).Hours())
		}
	})
	if err != nil {
		return err
	}

	readStream := func(r *row.Reader) Stream { return Stream{r.Text(), r.Int()} }
	log.BusiestStreams, err = query.All(ctx, source, busiestSQL, args, readStream)
	if err == nil && !s.opts.Quick {
		log.LongestStreams, err = query.All(ctx, source, longestSQL, args, readStream)
	}
	return err
}

func (s *survey) readConsumers(ctx context.Context, prefix sqltext.Prefix, store *events.Store) ([]Consumer, error) {
	cursors, err := store.Consumers(ctx)
	if err != nil {
		return nil, err
	}
	parked := map[string]int64{}
	if s.tables[prefix.Name("event_backlog")] {
		counts, err := query.All(ctx, s.source(prefix), parkedSQL, nil, func(r *row.Reader) Consumer {
			return Consumer{Consumer: events.Consumer{Name: r.Text()}, Parked: r.Int()}
		})
		if err != nil {
			return nil, err
		}
		for _, c := range counts {
			parked[c.Name] = c.Parked
		}
	}
	consumers := make([]Consumer, len(cursors))
	for i, c := range cursors {
		consumers[i] = Consumer{c, parked[c.Name]}
	}
	return consumers, nil
}
