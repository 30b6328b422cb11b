# Ways to break durability, each of which the harness should notice.
#
# Each removes one rule by an edit to a file, in which OFF stands for a switch
# that a test can turn on.  So one build of an edited copy holds them all.
package PowerMutants;

use strict;
use warnings;

use Carp;

# An edit that puts the switch before a statement.
sub _skip
{
	my ($file, $statement) = @_;

	return [ $file, $statement, "if (!OFF) $statement" ];
}

my $LOG_PAGES_EARLY = <<~'C';
	if (OFF && must_log(pool))
	{
		log_pages(storage, first, npages, pages);
		PMB_CRASH_POINT("build-after-group");
	}
	C

# name, mode, the kind of round that finds it, edits as [file, old, new] ...
my @MUTANTS = (
	[ 'bundle-commit', 'cache', 'primary', _skip('write/bundling.c', 'pmb_bundles_write(bundles') ],
	[ 'bundle-order',  'cache', 'primary', _skip('write/change.c', 'pmb_bundle_precede(&tree->log, &handle->storage, place') ],
	[ 'retire-wal-flush', 'cache', 'primary', _skip('retire/retire.c', 'pmb_version_flush_wal(&') ],
	[ 'retire-buffers',   'cache', 'primary', _skip('retire/retire.c', 'pmb_flush_buffers(handle, version->number') ],
	[ 'retire-drain',     'cache', 'in-flight', _skip('retire/retire.c', 'pmb_log_drain(&') ],
	[ 'retire-sync',      'cache', 'primary', _skip('retire/retire.c', "summary.written = pmb_pool_sync(&handle->pool);\n\n") ],
	[ 'retire-images',    'cache', 'primary', _skip('log/fork.c',    'log_older_pages(storage,') ],
	[
		'retire-sync-order', 'cache', 'retire-after-record',
		_skip('retire/retire.c', "summary.written = pmb_pool_sync(&handle->pool);\n\n"),
		[ 'retire/retire.c', 'PMB_CRASH_POINT("retire-after-record");',
			'PMB_CRASH_POINT("retire-after-record"); if (OFF) pmb_pool_sync(&handle->pool);' ]
	],
	[
		'checkpoint-delay', 'cache', 'retire-before-record',
		_skip('log/fork.c', 'MyProc->delayChkptFlags |=')
	],
	[
		'promotion-horizon', 'cache', 'failover',
		[ 'log/fork.c', 'Max(redo, recovered)', 'OFF ? redo : Max(redo, recovered)' ]
	],
	[
		'log-reuse', 'cache', 'primary',
		[ 'retire/retire.c', 'pmb_fork_retire(&',
			'if (OFF) { pmb_log_release(&tree->log, version->number); pg_usleep(20000); } pmb_fork_retire(&' ]
	],
	[
		'leaf-reuse', 'cache', 'primary',
		_skip('retire/retire.c', 'pmb_space_give(space, &space->pages,'),
		_skip('cache/load.c',   'claim_pending(load);'),
		[ 'write/rewrite.c', 'pg_atomic_fetch_add_u32(&space->pending,',
			'if (OFF) pmb_space_give(space, &space->pages, &change.old[0].page, 1);'
			  . ' pg_atomic_fetch_add_u32(&space->pending,' ]
	],
	[ 'images-sync', 'cache', 'primary', _skip('log/images.c', 'pmb_pool_sync_page(pool') ],
	[ 'images-redo', 'cache', 'primary', _skip('redo/redo.c', 'pmb_images_redo(&') ],
	[ 'refused-sync', 'cache', 'primary', _skip('pool/segment.c', 'sync_now(storage,') ],
	[ 'flush-slots',   'pmem', 'primary', _skip('log/publish.c',     'pmb_pool_persist(pool, record->page,') ],
	[ 'flush-headers', 'pmem', 'primary', _skip('log/publish.c',     'pmb_pool_persist(pool, page,') ],
	[ 'flush-stamps',  'pmem', 'primary', _skip('pool/content.c', 'pmb_pool_persist(pool,') ],
	[
		'flush-build', 'pmem', 'build-after-metapage',
		[ 'log/pages.c', 'persist(pool, first + i, 0, ', 'persist(pool, first + i, 0, OFF ? 0 : ' ]
	],
	[ 'build-sync',    'cache', 'build-after-metapage', _skip('log/pages.c', 'pmb_pool_sync(pool') ],
	[
		'build-sync-order', 'cache', 'build-after-group',
		[ 'log/pages.c', 'store_pages(pool,', "$LOG_PAGES_EARLY store_pages(pool," ],
		[ 'log/pages.c', "if (must_log(pool))\n\t\tlog_pages(", 'if (!OFF && must_log(pool)) log_pages(' ]
	],
	[ 'init-fork-sync', 'cache', 'build-before-init-fork', _skip('log/fork.c',  'smgrimmedsync(') ],
	[ 'load-images',    'pmem', 'primary', _skip('cache/overlay.c', "pmb_record_write_data(&overlay->handle->pool, record);\n\t\tPMB") ],
	[ 'load-pending',   'cache', 'primary', _skip('cache/load.c', 'claim_pending(load);') ],
	[ 'redo-sync',      'cache', 'standby', _skip('retire/retire.c', "summary.written = pmb_pool_sync(&handle->pool);\n\tif") ],
	[ 'redo-wal-flush', 'cache', 'standby', _skip('redo/redo.c', "XLogFlush(record->EndRecPtr);\n\n") ],
	[
		'redo-horizon', 'cache', 'retire-before-record',
		[ 'redo/redo.c', 'recovery_start <= retire->horizon', 'OFF || recovery_start <= retire->horizon' ]
	],
	[ 'redo-buffers', 'cache', 'standby:flusher-done', _skip('redo/redo.c', 'pmb_flush_buffers(handle,') ],

	# What only large indexes do.
	[
		'flusher-wait', 'cache', 'flusher-held',
		[ 'retire/flush.c', 'while (flush_share(handle, &task, force)', 'while (flush_share(handle, &task, force) && !(task.nshares > 1 && OFF)' ]
	],
	[
		'flusher-listed', 'cache', 'flusher-held',
		[ 'retire/flush.c', 'PMB_CRASH_POINT("large-flusher");', '{ if (OFF) pmb_stub_set_oldest(node, 0); PMB_CRASH_POINT("large-flusher"); }' ]
	],
	[
		'flusher-sync', 'cache', 'flusher-done',
		_skip('retire/retire.c', "summary.written = pmb_pool_sync(&handle->pool);\n\n"),
		[ 'retire/retire.c', 'PMB_CRASH_POINT("retire-after-wal-flush");',
			'PMB_CRASH_POINT("retire-after-wal-flush"); if (OFF) pmb_segment_sync(&handle->storage, 0);' ]
	],
	[ 'staged-flush', 'cache', 'staged', [ 'cache/absent.c', 'now.written != then->written', '(!OFF && now.written != then->written)' ] ],
	[
		'shrink-live', 'cache', 'shrink-live',
		[ 'log/blocks.c', 'log->free[unused] == log->nblocks - 1 - unused', '(OFF || log->free[unused] == log->nblocks - 1 - unused)' ]
	],
	[
		'shrink-order', 'cache', 'shrink-unretired',
		[ 'retire/retire.c', 'PMB_CRASH_POINT("retire-before-sync");',
			'if (OFF) { pmb_log_release(&tree->log, version->number); pmb_log_shrink(&tree->log, &handle->storage); }'
			  . ' PMB_CRASH_POINT("retire-before-sync");' ]
	],
	[ 'shrink-promote', 'cache', 'standby:shrink-promoted', _skip('log/survey.c', "log->nblocks = meta->nblocks;\n\topen") ],
	[
		'redo-stretches', 'cache', 'shrink-live',
		[ 'retire/preread.c', 'PMB_CRASH_POINT("large-redo-stretch");', 'PMB_CRASH_POINT("large-redo-stretch"); if (OFF) break;' ]
	],

	# On a disk, the checkpoint of a shutdown syncs a pool that has had a split.
	[ 'save-pool-sync', 'pmem', 'shutdown', [ 'cache/restart.c', 'exists ? fsync_fname_ext(', 'exists ? OFF || fsync_fname_ext(' ] ],
	[
		'save-file-sync', 'cache', 'shutdown',
		[ 'cache/restart.c', 'synced = fsync_fname_ext(path,', 'synced = OFF || fsync_fname_ext(path,' ]
	],
	[
		'note-order', 'cache', 'cut-shutdown',
		[ 'cache/restart.c', 'PMB_CRASH_POINT("save-before-sync");', 'if (OFF) write_note(&note); PMB_CRASH_POINT("save-before-sync");' ]
	],
	[ 'note-checkpoint', 'cache', 'cut-shutdown', [ 'cache/restart.c', 'return matches;', 'return OFF || matches;' ] ],
	[
		'crash-voids', 'cache', 'cut-shutdown',
		[ 'cache/restart.c', 'has_saved = describe_shutdown(&note) &&', 'has_saved = OFF || describe_shutdown(&note) &&' ]
	],
	[ 'redo-voids', 'cache', 'switchback', [ 'redo/resume.c', 'if (!has_saved_trees)', 'if (!OFF && !has_saved_trees)' ] ],);

sub all { return @MUTANTS; }

# The edited text of each file of a source tree that has edits.  Dies if the code that one names has changed.
sub edited_files
{
	my ($directory) = @_;
	my %texts;

	for my $mutant (@MUTANTS)
	{
		my ($name, undef, undef, @edits) = @$mutant;

		for my $edit (@edits)
		{
			my ($file, $old, $new) = @$edit;
			my $path = "$directory/src/$file";

			$texts{$path} //= _read($path) =~ s/(#include "postgres.h"\n)/$1#include "base\/crashpoint.h"\n/r;
			$new =~ s/\bOFF\b/PMB_INJECT_FAULT("no-$name")/g;
			($texts{$path} =~ s/\Q$old\E/$new/g) == 1 or die "$name: $file must have \"$old\" once\n";
		}
	}
	return \%texts;
}

sub _read
{
	my ($path) = @_;

	open my $in, '<', $path or croak "$path: $!";
	my $text = do { local $/ = undef; <$in> };
	close $in;
	return $text;
}

# Edit a copy of the source.
sub apply
{
	my ($directory) = @_;
	my $texts = edited_files($directory);

	for my $path (keys %$texts)
	{
		open my $out, '>', $path or croak "$path: $!";
		print {$out} $texts->{$path};
		close $out or croak "$path: $!";
	}
	return;
}

1;
