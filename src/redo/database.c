/*
 * database.c
 *	  Removing what a failed CREATE DATABASE has written.
 */
#include "postgres.h"

#include "access/xlogutils.h"
#include "storage/md.h"
#include "storage/procsignal.h"

#include "redo/database.h"

/* For the command and for its redo.  The database was never committed, so nobody is connected to it. */
void
pmb_remove_database_directory(const PmbWalDatabaseDirectory *directory)
{
	char *path = GetDatabasePath(directory->database, directory->tablespace);

	DropDatabaseBuffers(directory->database);
	ForgetDatabaseSyncRequests(directory->database);
	if (InRecovery)
	{
		XLogDropDatabase(directory->database);
		WaitForProcSignalBarrier(EmitProcSignalBarrier(PROCSIGNAL_BARRIER_SMGRRELEASE));
	}

	/* It warns of what it cannot remove. */
	(void) rmtree(path, true);
	pfree(path);
}
