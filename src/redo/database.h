/*
 * database.h
 *	  Removing what a failed CREATE DATABASE has written.
 */
#ifndef PMB_REDO_DATABASE_H
#define PMB_REDO_DATABASE_H

#include "log/wal.h"

extern void pmb_remove_database_directory(const PmbWalDatabaseDirectory *directory);

#endif /* PMB_REDO_DATABASE_H */
